"""A model as a C library: a header, an archive, and an example that proves them on the device."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from nnrun import formats
from nnrun.backends.cpu.export.archive import archive_of
from nnrun.backends.cpu.export.library import build_library
from nnrun.backends.cpu.target import Target
from nnrun.data.drafts import Drafts, reporting_failure
from nnrun.errors import InputError, explains_memory
from nnrun.jobs.exporting import example, header
from nnrun.records import frozen
from nnrun.runtime.libraries import plan_library
from nnrun.runtime.model import Model
from nnrun.runtime.settings import Settings

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")
# Those that a model might be named after. With -I, its header would hide them.
_SYSTEM_HEADERS = [
    "complex",
    "error",
    "features",
    "float",
    "limits",
    "malloc",
    "math",
    "memory",
    "search",
    "signal",
    "string",
    "strings",
    "time",
]


@frozen()
class Exported:
    """The files, and what the library needs. The caller's inputs and outputs, and the C library, are not counted."""

    header: Path
    library: Path
    example: Path | None  # None if the folder has a main.c of the user's own.
    example_checks_outputs: bool  # False too if no input was found that the model takes.
    flash_bytes: int
    weight_bytes: int  # A part of the flash.
    context_bytes: int
    stack_bytes: int


@explains_memory
def export(
    source: formats.ModelSource,
    cpu: str = "host",
    name: str | None = None,
    folder: str | os.PathLike[str] = ".",
    shapes: Mapping[str, Sequence[int]] | None = None,
    signature: str | None = None,
) -> Exported:
    """Write NAME.h, libNAME.a and main.c. The name is by default the file's. `shapes` fixes the open axes."""
    target = Target.named(cpu)
    if cpu == "host" and sys.platform != "linux":
        raise InputError(
            "Libraries are in the ELF format, which this system does not link. Name the device with --cpu."
        )
    name = _default_name(source) if name is None else name
    if not _NAME.fullmatch(name):
        raise InputError(f"A name is a letter and up to 63 more letters, digits or underscores, not {name!r}.")
    model = Model(formats.read(source), Settings("reference"), signature, raw=True)
    plan = plan_library(model, shapes or {}, target)
    folder = Path(folder)
    header_path = folder / f"{name}.h"
    library_path = folder / f"lib{name}.a"
    example_path = folder / "main.c"
    with reporting_failure(folder):
        folder.mkdir(parents=True, exist_ok=True)
    _require_replaceable(header_path, f"{name.upper()}_NNRUN_H")
    _require_replaceable(library_path, f".rodata.{name}_weights")
    library = build_library(plan.schedule, model.network.variables, name, target)
    files: dict[Path, Sequence[bytes | bytearray]] = {
        header_path: [header.header_text(name, target, plan, library).encode()],
        library_path: archive_of(library.content, library.symbols),
    }
    call = example.recorded_call(model, plan) if example.may_replace(example_path) else None
    if call:
        files[example_path] = [example.example_text(name, plan, call).encode()]
    with Drafts() as drafts:
        for path, pieces in files.items():
            with drafts.file(path) as file:
                file.writelines(pieces)
    sizes = library.footprint
    return Exported(
        header=header_path,
        library=library_path,
        example=example_path if call else None,
        example_checks_outputs=bool(call and call.outputs is not None),
        flash_bytes=sizes.flash,
        weight_bytes=sizes.weights,
        context_bytes=sizes.context,
        stack_bytes=sizes.stack,
    )


def _require_replaceable(path: Path, mark: str) -> None:
    with reporting_failure(path):
        if path.is_file() and mark.encode() not in path.read_bytes():
            raise InputError(f"{path} is not from nnrun export, so it is kept. Choose another --name or folder.")


def _default_name(source: formats.ModelSource) -> str:
    stem = Path(source).stem if isinstance(source, str | os.PathLike) else ""
    name = "_".join(re.findall("[A-Za-z0-9]+", stem))
    is_usable = name[:1].isalpha() and name.lower() not in _SYSTEM_HEADERS
    return (name if is_usable else f"model_{name}")[:64].rstrip("_")
