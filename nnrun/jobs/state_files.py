"""A stream's state on disk: a .npz whose member `about` is JSON that names the others."""

import hashlib
import os
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np

from nnrun.errors import InputError
from nnrun.graph import Array, Network

VERSION = 2
Sections = Mapping[str, Mapping[str, Array]]


def _fingerprint(network: Network) -> str:
    return hashlib.sha256(network.content).hexdigest()


def _stored(array: Array) -> Array:
    """Each string gets one more byte, because NumPy would drop its trailing zeros."""
    is_text = array.dtype == object
    return np.array([text + b"." for text in array.flat], bytes).reshape(array.shape) if is_text else array


def _restored(array: Array) -> Array:
    is_text = array.dtype.kind == "S"
    return np.array([text[:-1] for text in array.ravel().tolist()], object).reshape(array.shape) if is_text else array


def write(file: BinaryIO, network: Network, sections: Sections) -> None:
    import json

    names = [[section, name] for section, arrays in sections.items() for name in arrays]
    about = json.dumps(
        {"format": "nnrun state", "version": VERSION, "model_sha256": _fingerprint(network), "arrays": names}
    )
    np.savez(file, *(_stored(sections[section][name]) for section, name in names), about=about)


def _is_sound(section: str, array: Array) -> bool:
    if section == "counts":
        return array.dtype.kind == "i" and not array.ndim and bool(array >= 0)
    return array.dtype.kind in "fiubcS" and (array.ndim > 0 or section != "rows")


def _parsed(file: BinaryIO) -> tuple[object, object, dict[str, Mapping[str, Array]]]:
    """The version, the model's fingerprint and the sections."""
    import json

    sections: dict[str, Any] = {}
    with np.load(file, allow_pickle=False) as archive:
        about = json.loads(archive["about"].item())
        for position, (section, name) in enumerate(about["arrays"] if about["version"] in (1, VERSION) else ()):
            array = archive[f"arr_{position}"]
            if not _is_sound(section, array):
                raise ValueError("no state is such an array")
            sections.setdefault(section, {})[name] = _restored(array)
    return about["version"], about["model_sha256"], sections


def read(path: str | os.PathLike[str], network: Network) -> Sections:
    try:
        with open(path, "rb") as file:
            version, fingerprint, sections = _parsed(file)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    except MemoryError as error:
        raise InputError(f"{path} is damaged, or too large for this machine's memory.") from error
    except Exception as error:  # NumPy's headers, JSON and each method of compression have errors of their own.
        raise InputError(f"{path} is not a whole nnrun state file.") from error
    if version not in (1, VERSION):
        raise InputError(f"{path} is a state file of version {version}. Upgrade nnrun to read it.")
    if fingerprint != _fingerprint(network):
        raise InputError(f"{path} holds the state of another model.")
    if version == 1:
        sections["variables"] = _assigned_in_version_1(sections.get("variables", {}), network)
    return sections


def _assigned_in_version_1(variables: Mapping[str, Array], network: Network) -> dict[str, Array]:
    """Version 1 also has the variables that had no value, and a flag for each that starts without one."""
    flags = {f"{name} is unassigned": name for name, variable in network.variables.items() if not variable.initial}
    unassigned = {name for flag, name in flags.items() if flag in variables and variables[flag].any()}
    return {name: value for name, value in variables.items() if name not in flags and name not in unassigned}
