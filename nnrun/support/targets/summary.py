"""Sums up a target's verdicts: the partitions that the model falls into, and what that means."""

from collections import Counter
from collections.abc import Mapping

from nnrun.graph import Graph, Layer, Network, Operand
from nnrun.support.targets.engine import TAKEN, Device, worst
from nnrun.support.verdicts import LayerVerdict, TargetReport, Verdict, release_number

Verdicts = Mapping[Layer, LayerVerdict]
_TALLIED: Mapping[Verdict, str] = {"corrected": "after dimension correction", "no": "refused", "unknown": "unknown"}


def summarise(target: Device, network: Network, verdicts: Verdicts) -> TargetReport:
    counts = Counter(found.verdict for found in verdicts.values())
    sides = [taken for graph in network.graphs for taken in _partitions(graph, verdicts)]
    partitions = sides.count(True)
    others = sides.count(False)
    since = _since(target, verdicts)

    taken = counts["yes"] + counts["corrected"]
    tally = [f"takes {taken} of {_count(len(verdicts), 'layer')}"]
    tally += [f"{counts[verdict]} {words}" for verdict, words in _TALLIED.items() if counts[verdict]]
    sentences = [", ".join(tally)]
    if target.falls_back:
        cpu = f" and {others} on TFLite's own kernels" if others else ""
        sentences.append(f"The model falls into {_count(partitions, 'partition')} on the target{cpu}")
        if target.most_partitions and partitions > target.most_partitions:
            sentences.append(f"By default the delegate keeps only the {target.most_partitions} largest of a subgraph")
    elif counts["no"]:
        sentences.append("It has no fallback, so the model cannot run")
    if since:
        sentences.append(f"API {since} takes every layer" if target.api else f"It needs runtime {since} or later")

    return TargetReport(
        worst(counts),
        counts["no"],
        counts["unknown"],
        partitions,
        others,
        since,
        ". ".join(sentences) + ".",
        tuple(dict.fromkeys(found.remedy for found in verdicts.values() if found.remedy)),
        tuple(component.table.source for component in target.components),
    )


def _partitions(graph: Graph, verdicts: Verdicts) -> list[bool]:
    """Whether the target takes each partition. As in TFLite, the two sides take turns to run all that is ready."""
    layers = list(dict.fromkeys(node.layer for node in graph.operations))
    ready: dict[Operand, int] = {}
    turns: dict[int, bool] = {}
    for layer in layers:
        taken = verdicts[layer].verdict in TAKEN
        turn = max((ready.get(x, 0) for x in layer.inputs), default=0)
        goes_first = taken == (verdicts[layers[0]].verdict in TAKEN)
        if (turn % 2 == 0) != goes_first:
            turn += 1
        turns[turn] = taken
        ready |= dict.fromkeys(layer.outputs, turn)
    return list(turns.values())


def _since(target: Device, verdicts: Verdicts) -> str | None:
    """The latest among the layers, if that would see every layer taken."""
    if any(found.verdict not in TAKEN and not (target.api and found.since) for found in verdicts.values()):
        return None
    if not target.api and not all(found.since for found in verdicts.values()):
        return None
    releases = [found.since for found in verdicts.values() if found.since]
    return max(releases, key=release_number, default=None)


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
