"""A stream's state on disk: a .npz whose member `about` is JSON that names the others."""

import hashlib
import os
from collections.abc import Mapping
from typing import BinaryIO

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


def read(path: str | os.PathLike[str], network: Network) -> Sections:
    import json
    import zipfile

    sections: dict[str, dict[str, Array]] = {}
    try:
        with np.load(path, allow_pickle=False) as archive:
            about = json.loads(archive["about"].item())
            version = about["version"]
            fingerprint = about["model_sha256"]
            for position, (section, name) in enumerate(about["arrays"] if version in (1, VERSION) else ()):
                sections.setdefault(section, {})[name] = _restored(archive[f"arr_{position}"])
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile):
        raise InputError(f"{path} is not a whole nnrun state file.") from None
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
