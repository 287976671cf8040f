"""What a changed document needs before it is written."""

import itertools

from nnrun.formats.tflite.document import Document
from nnrun.formats.tflite.versions import VERSIONS
from nnrun.support.mending.editor import Editor
from nnrun.support.mending.facts import NEW
from nnrun.support.mending.versions import lowest_version
from nnrun.support.verdicts import release_number

# These refer to tensors or layers by their numbers.
_BY_NUMBER = "OfflineMemoryAllocation", "model_control_dependencies"
_RUNTIME = "min_runtime_version"
_RUNTIME_BYTES = 16
_FIRST_RELEASE = "1.5"


def number_versions(editor: Editor) -> None:
    for operation in editor.operations():
        if operation.version == NEW:
            operation.version = lowest_version(operation)


def finish(editor: Editor) -> None:
    document = editor.document
    _name_tensors(document)
    editor.notes += (
        f"The metadata {name} no longer fits, and is left out" for name, _ in document.metadata if name in _BY_NUMBER
    )
    needed = _oldest_runtime(editor).encode().ljust(_RUNTIME_BYTES, b"\0")
    document.metadata = [
        (name, needed if name == _RUNTIME else data) for name, data in document.metadata if name not in _BY_NUMBER
    ]


def _oldest_runtime(editor: Editor) -> str:
    """That has every operator's version, as in "2.9.0"."""
    releases = [_FIRST_RELEASE]
    releases += filter(None, (VERSIONS.get(x.name, {}).get(x.version) for x in editor.operations()))
    latest = max(releases, key=release_number)
    return latest if latest.count(".") == 2 else f"{latest}.0"


def _name_tensors(document: Document) -> None:
    """Quantisers tell tensors apart by name."""
    tensors = dict.fromkeys(x for graph in document.graphs() for x in graph.tensors())
    taken = {x.name for x in tensors}
    names = (name for n in itertools.count() if (name := f"mended_{n}") not in taken)
    ends = {x for graph in document.listed for x in (*graph.inputs, *graph.outputs)}
    seen = {x.name for x in ends}
    for x in tensors:
        if x not in ends and (x.name is None or x.name in seen):
            x.name = next(names)
        seen.add(x.name)
