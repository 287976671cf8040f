"""nnrun validate"""

from collections.abc import Sequence
from typing import Any

import click

import nnrun
from nnrun.cli import options
from nnrun.cli.help import command, option
from nnrun.cli.terminal import BAD_CALL, CHECK_FAILED, complain, print_json, print_table, say
from nnrun.support import tabulation


@command(short_help="Say which layers are refused, here or on a device, and why.")
@options.models_argument
@option(
    "--target",
    "targets",
    multiple=True,
    metavar="TARGET",
    help="Also check for nnapi:27 to nnapi:33, armnn-neon, armnn-cl, armnn-ref, litert or tflm. May repeat.",
)
@option("--targets-only", is_flag=True, help="Exit 1 only for a target's refusal, whatever nnrun itself runs.")
@options.format_options("table", "json", "markdown", "junit")
@options.backend_options
@options.correction_option
def validate(
    paths: Sequence[str],
    targets: Sequence[str],
    form: str | None,
    targets_only: bool,
    dim_correction: bool,
    **backend: Any,
) -> None:
    """Report whether each layer can run, here or on a device, and if not, why not.

    \b
    Example: nnrun validate models/*.tflite --target nnapi:29 --target tflm
    """
    if targets_only and not targets:
        raise click.UsageError("--targets-only goes with --target.")
    reports = []
    unreadable = {}
    for path in paths:
        try:
            reports.append(nnrun.validate(path, targets, dim_correction, **backend))
        except nnrun.ModelError as error:
            complain(error)
            unreadable[path] = str(error)
    if form in ("markdown", "junit"):
        from nnrun.support import documents  # Other commands need not wait for the XML library.

        click.echo(
            documents.junit(reports, unreadable, targets_only)
            if form == "junit"
            else documents.markdown(reports, unreadable)
        )
    elif form != "json":
        for report in reports:
            _print_report(report)
    elif len(paths) > 1:
        print_json([report.to_dict() for report in reports])
    elif reports:
        print_json(reports[0].to_dict())
    if unreadable:
        raise SystemExit(BAD_CALL)
    if not all(report.passes_on_targets if targets_only else report.passes for report in reports):
        raise SystemExit(CHECK_FAILED)


def _print_report(report: nnrun.Report) -> None:
    print_table(tabulation.header(report), tabulation.rows(report))
    for note in tabulation.notes(report):
        say(note)
    say(f"{report.model}: {tabulation.conclusion(report)}")
    for name, target in report.targets.items():
        say(f"{name}: {target.summary}")
        for line in tabulation.findings(report, name):
            say(f"  {line}")
    say()
