"""A report as rows and sentences, for the terminal and for Markdown. The text is raw: whoever prints it escapes it."""

import collections
from collections.abc import Iterator, Sequence

from nnrun.support.report import LayerReport, Report
from nnrun.support.verdicts import LayerVerdict

OPERANDS_SHOWN = 3
PLACES_SHOWN = 4
_CELLS = {"yes": "yes", "corrected": "yes, corrected", "unknown": "unknown", "no": "NO"}
_VERBS = {"no": "Refuses", "unknown": "Unknown for", "corrected": "Takes after dimension correction"}


def header(report: Report) -> tuple[str, ...]:
    return "#", "operator", "inputs", "outputs", "precision", "variant", "backend", *report.targets, "reason"


def rows(report: Report) -> list[tuple[str, ...]]:
    return [
        (
            place,
            layer.op,
            _operands(layer.inputs),
            _operands(layer.outputs),
            f"{layer.precision} {layer.scales or ''}".strip(),
            layer.variant,
            layer.backend or "REFUSED",
            *map(_cell, layer.targets.values()),
            layer.reason or "",
        )
        for place, layer in placed(report)
    ]


def placed(report: Report) -> list[tuple[str, LayerReport]]:
    """Each layer with its number, which includes the subgraph's if there are several."""
    nested = any(layer.subgraph for layer in report.layers)
    return [(f"{layer.subgraph}.{layer.index}" if nested else str(layer.index), layer) for layer in report.layers]


def notes(report: Report) -> Iterator[str]:
    if any(layer.precision == "hybrid" for layer in report.layers):
        yield "Hybrid layers have 8-bit weights, and quantise their float input on every call."
    yield from report.notes


def conclusion(report: Report) -> str:
    """On nnrun's own support."""
    refused = sum(not layer.supported for layer in report.layers)
    counts = collections.Counter(layer.backend for layer in report.layers)
    verdict = f"{refused} of {len(report.layers)} layers refused" if refused else "every layer is supported"
    if not refused and not report.supported:
        verdict = "the model as a whole is refused"
    shared = f"; {counts['opencl']} on the OpenCL device and {counts['native']} on the CPU" if counts["opencl"] else ""
    slower = f"; {counts['reference']} on the slower reference backend" if counts["reference"] else ""
    return f"{verdict}{' by nnrun' if report.targets else ''}{shared}{slower}."


def findings(report: Report, target: str) -> Iterator[str]:
    """The reasons behind a target's column, each once however many layers share it, and then the remedies."""
    groups: dict[tuple[str, LayerVerdict], list[str]] = {}
    for place, layer in placed(report):
        if layer.targets[target].verdict != "yes":
            groups.setdefault((layer.op, layer.targets[target]), []).append(place)
    for (op, found), places in groups.items():
        more = f" and {len(places) - PLACES_SHOWN} more" if len(places) > PLACES_SHOWN else ""
        where = f"layer{'s' * (len(places) > 1)} {', '.join(places[:PLACES_SHOWN])}{more}"
        yield f"{_VERBS[found.verdict]} {op} ({where}): {found.reason}."
    for command in report.targets[target].commands:
        yield f"Remedy{', with your own sizes' * ('--shape' in command)}: {command}"
    for remedy in report.targets[target].remedies:
        yield f"Remedy: {remedy}."


def _cell(found: LayerVerdict) -> str:
    return _CELLS[found.verdict] + (f" (from {found.since})" if found.since else "")


def _operands(operands: Sequence[str]) -> str:
    present = [operand.replace("float", "f") for operand in operands if operand != "-"]
    shown = present if len(present) <= OPERANDS_SHOWN else [*present[: OPERANDS_SHOWN - 1], "..."]
    return " ".join(shown)
