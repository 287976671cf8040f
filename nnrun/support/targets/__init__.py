"""Whether a device takes each layer. The rules are data in `tables`, written with the checks of `rules`."""

import dataclasses
from collections.abc import Sequence

from nnrun.graph import Network
from nnrun.support.report import Report
from nnrun.support.survey import Survey
from nnrun.support.targets import catalogue
from nnrun.support.targets.engine import judge
from nnrun.support.targets.subject import subjects
from nnrun.support.targets.summary import summarise


def with_targets(
    report: Report, names: Sequence[str], network: Network, survey: Survey, dim_correction: bool
) -> Report:
    """The report, with each target's verdicts added."""
    targets = {name: catalogue.find(name, network.format) for name in names}
    layers = subjects(network, survey, dim_correction)
    verdicts = {name: {layer: judge(target, layers[layer]) for layer in layers} for name, target in targets.items()}
    return dataclasses.replace(
        report,
        layers=tuple(
            dataclasses.replace(row, targets={name: verdicts[name][layer] for name in targets})
            for row, layer in zip(report.layers, network.layers, strict=True)
        ),
        targets={name: summarise(target, network, verdicts[name]) for name, target in targets.items()},
    )
