"""A stream's state on disk: a .npz whose member `about` is JSON that names the others."""

import hashlib
import json
import os
from collections.abc import Mapping
from typing import BinaryIO

import numpy as np

from nnrun.errors import InputError
from nnrun.graph import Array, Network

VERSION = 1
Sections = Mapping[str, Mapping[str, Array]]


def _fingerprint(network: Network) -> str:
    return hashlib.sha256(network.content).hexdigest()


def write(file: BinaryIO, network: Network, sections: Sections) -> None:
    names = [[section, name] for section, arrays in sections.items() for name in arrays]
    about = json.dumps(
        {"format": "nnrun state", "version": VERSION, "model_sha256": _fingerprint(network), "arrays": names}
    )
    np.savez(file, *(sections[section][name] for section, name in names), about=about)


def read(path: str | os.PathLike[str], network: Network) -> Sections:
    import zipfile

    sections: dict[str, dict[str, Array]] = {}
    try:
        with np.load(path, allow_pickle=False) as archive:
            about = json.loads(archive["about"].item())
            version, fingerprint = about["version"], about["model_sha256"]
            for position, (section, name) in enumerate(about["arrays"] if version == VERSION else ()):
                sections.setdefault(section, {})[name] = archive[f"arr_{position}"]
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile):
        raise InputError(f"{path} is not a whole nnrun state file.") from None
    if version != VERSION:
        raise InputError(f"{path} is a state file of version {version}. Upgrade nnrun to read it.")
    if fingerprint != _fingerprint(network):
        raise InputError(f"{path} holds the state of another model.")
    return sections
