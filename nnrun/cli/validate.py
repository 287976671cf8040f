"""nnrun validate"""

from collections.abc import Sequence

import click

import nnrun
from nnrun.cli.terminal import BAD_CALL, CHECK_FAILED, complain, print_json, print_table, say

OPERANDS_SHOWN = 3


@click.command()
@click.argument("paths", metavar="MODEL...", nargs=-1, required=True, type=click.Path())
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
@click.pass_context
def validate(context: click.Context, paths: Sequence[str], as_json: bool) -> None:
    """Report whether each layer can run, and if not, why not.

    Example: nnrun validate models/*.tflite
    """
    reports = []
    for path in paths:
        try:
            reports.append(nnrun.validate(path))
        except nnrun.ModelError as error:
            complain(error)
    if not as_json:
        for report in reports:
            _print_report(report)
    elif reports or len(paths) > 1:
        documents = [report.to_dict() for report in reports]
        print_json(documents if len(paths) > 1 else documents[0])
    if len(reports) < len(paths):
        context.exit(BAD_CALL)
    context.exit(0 if all(report.supported for report in reports) else CHECK_FAILED)


def _operands(operands: Sequence[str]) -> str:
    present = [operand.replace("float", "f") for operand in operands if operand != "-"]
    shown = present if len(present) <= OPERANDS_SHOWN else [*present[: OPERANDS_SHOWN - 1], "..."]
    return " ".join(shown)


def _print_report(report: nnrun.Report) -> None:
    nested = any(layer.subgraph for layer in report.layers)
    rows = [
        (
            f"{layer.subgraph}.{layer.index}" if nested else layer.index,
            layer.op,
            _operands(layer.inputs),
            _operands(layer.outputs),
            f"{layer.precision} {layer.scales or ''}".strip(),
            layer.variant,
            layer.backend or "REFUSED",
            layer.reason or "",
        )
        for layer in report.layers
    ]
    print_table(("#", "operator", "inputs", "outputs", "precision", "variant", "backend", "reason"), rows)
    if any(layer.precision == "hybrid" for layer in report.layers):
        say("Hybrid layers have 8-bit weights, and quantise their float input on every call.")
    for note in report.notes:
        say(note)
    refused = sum(not layer.supported for layer in report.layers)
    fallbacks = sum(layer.backend == "reference" for layer in report.layers)
    verdict = f"{refused} of {len(rows)} layers refused" if refused else "every layer is supported"
    say(f"{report.model}: {verdict}{f'; {fallbacks} on the slower reference backend' if fallbacks else ''}.")
    say()
