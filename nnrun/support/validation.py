"""`nnrun.validate`."""

from collections.abc import Iterable
from dataclasses import replace

from nnrun import formats
from nnrun.backends.catalogue import BackendName, DeviceChoice, Precision
from nnrun.graph import Network
from nnrun.graph.network import CustomOps
from nnrun.runtime.settings import Settings
from nnrun.support import recurrence
from nnrun.support.report import Report
from nnrun.support.survey import Survey
from nnrun.support.verdicts import TargetReport


def validate(
    source: formats.ModelSource,
    targets: Iterable[str] = (),
    dim_correction: bool = True,
    *,
    backend: BackendName = "native",
    device: DeviceChoice = None,
    precision: Precision = "float32",
    custom_ops: CustomOps | None = None,
    commands: bool = True,
) -> Report:
    """Report on every layer of a model, given as a path or as bytes, for nnrun and for targets such as "nnapi:29".

    With `commands`, it tries whether `convert` or `export` would get past a target's refusals, and has an
    installed TFLite Micro measure its arena.
    """
    names = [targets] if isinstance(targets, str) else list(targets)
    network = formats.read(source, custom_ops)
    survey = Survey(network, Settings(backend, 1, dim_correction, device, precision))
    layers = tuple(map(survey.report, network.layers))
    supported = not survey.objections and all(layer.supported for layer in layers)
    notes = _notes(network, survey, supported)
    if commands and supported and not names and any(layer.name.startswith("Flex") for layer in network.layers):
        notes += [f"Without the Flex delegate: {command}" for command in _commands(source, network, "litert")]
    report = Report(formats.name_of(source), supported, layers, tuple(notes))
    if not names:
        return report
    from nnrun.support.targets import with_targets  # Most calls do without the rule tables.

    report = with_targets(report, names, network, survey, dim_correction)
    if not commands:
        return report
    tried = dict(report.targets)
    for name, found in report.targets.items():
        if found.refused:
            tried[name] = replace(found, commands=_commands(source, network, name))
        elif name == "tflm":
            tried[name] = _with_arena(found, network)
    return replace(report, targets=tried)


def _notes(network: Network, survey: Survey, supported: bool) -> list[str]:
    notes = list(recurrence.describe(network, [layer for layer in network.layers if layer in survey.visited]))
    notes += dict.fromkeys([*survey.objections, *survey.notes])
    if survey.misfits:
        notes.append("No length was found at which it runs, so later layers are checked without their shapes.")
    if not supported and (keys := [key for key in survey.runnable if key]):
        notes.append(f"These of its signatures run all the same: {', '.join(keys)}.")
    return notes


def _commands(source: formats.ModelSource, network: Network, target: str) -> tuple[str, ...]:
    from nnrun.support.offers import commands_for  # Most calls do without the mends.

    return tuple(commands_for(source, network, target))


def _with_arena(found: TargetReport, network: Network) -> TargetReport:
    from nnrun.support.stock_runtimes import arena_in_tflm

    if (arena := arena_in_tflm(bytes(network.content))) is None:
        return found
    summary = f"{found.summary} The installed runtime takes an arena of {arena:,} bytes."
    return replace(found, summary=summary, arena_bytes=arena)
