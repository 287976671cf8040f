"""The ways of running a case. Each raises if a result is wrong."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple
from unittest import mock

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import nnrun
from nnrun import formats
from nnrun.backends.catalogue import BackendName
from nnrun.backends.cpu import parallelism
from nnrun.support.mending import mend
from tools import runtimes
from tools.differential.cases import Case
from tools.differential.trials import Call, WrongResultError, run_session
from tools.libraries import run_exported


class NotComparedError(Exception):
    """The path does not apply to the case, for a reason that the manual gives."""


def _check_session(model: nnrun.Model, calls: Sequence[Call]) -> None:
    for call, outputs in zip(calls, run_session(model, [call.inputs for call in calls]), strict=True):
        call.check(outputs)


def _check_samples(model: nnrun.Model, samples: Sequence[Call]) -> None:
    first = samples[0]
    inputs = {name: np.stack([call.inputs[name] for call in samples]) for name in first.inputs}
    outputs = {name: np.concatenate([call.outputs[name] for call in samples]) for name in first.outputs}
    tolerances = {name: max(call.tolerances[name] for call in samples) for name in outputs}
    Call(inputs, outputs, tolerances).check(model.run(inputs))


def _check_at_fixed_shapes(case: Case, run: Callable[[runtimes.Calls], runtimes.Calls]) -> None:
    calls = case.session[:2]
    results = run([list(call.inputs.values()) for call in calls])
    for call, outputs in zip(calls, results, strict=True):
        call.check(dict(zip(call.outputs, outputs, strict=True)))


def _load(case: Case, backend: BackendName = "native", threads: int = 1) -> nnrun.Model:
    return nnrun.load(case.graph.content, backend, threads, raw=True)


def cpu(case: Case) -> None:
    _check_session(_load(case), case.session)


def threads(case: Case) -> None:
    """Every step that can be divided is, however small."""
    with mock.patch.multiple(parallelism, CYCLES_TO_START_SHARING=0, CYCLES_TO_KEEP_SHARING=0):
        _check_session(_load(case, threads=2), case.session)


def samples(case: Case) -> None:
    _check_samples(_load(case), case.samples)


def long_batch(case: Case) -> None:
    if not case.long_batch:
        raise NotComparedError("its batch is fixed, or it would be too large or meet a tie")
    case.long_batch.check(_load(case).run(case.long_batch.inputs))


def opencl(case: Case) -> None:
    _check_session(_load(case, "opencl"), case.session)


def opencl_samples(case: Case) -> None:
    _check_samples(_load(case, "opencl"), case.samples)


def exported(cpu: str, case: Case) -> None:
    _check_at_fixed_shapes(case, functools.partial(run_exported, case.graph.content, cpu))


def _first_shapes(case: Case) -> dict[str, tuple[int, ...]]:
    return {name: x.shape for name, x in case.session[0].inputs.items()}


@functools.lru_cache(1)  # Two paths in a row need it.
def _converted(case: Case, target: str, is_fixed: bool, unroll: bool = False) -> bytes:
    """What `nnrun.convert` gives, without its own check, which starts a process."""
    if target == "tflm" and "hybrid" in case.graph.features:
        raise NotComparedError("hybrid layers no longer round their inputs")
    mended = mend(formats.read(case.graph.content), target, _first_shapes(case) if is_fixed else {}, unroll, None)
    if any("now computed in float32" in change for change in mended.changes):
        raise NotComparedError("a quantised layer is now computed in float32")
    return mended.content


def _check_converted(content: bytes, calls: Sequence[Call]) -> None:
    _check_session(nnrun.load(content, "reference", raw=True), calls)


def _without_xnnpack(content: bytes, calls: runtimes.Calls) -> runtimes.Calls | str:
    resolver = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    load = functools.partial(Interpreter, model_content=content, experimental_op_resolver_type=resolver)
    return runtimes.in_child(lambda: runtimes.with_interpreter(load(), calls))


def _check_in_runtime(case: Case, target: str, content: bytes) -> None:
    if not runtimes.RUNTIMES[target].is_installed:
        raise NotComparedError("it is not installed")

    def run(calls: runtimes.Calls) -> runtimes.Calls:
        # XNNPACK may assign a variable before an earlier layer has read it.
        avoids_xnnpack = target == "litert" and "state" in case.graph.features
        results = _without_xnnpack(content, calls) if avoids_xnnpack else runtimes.run(target, content, calls)
        if isinstance(results, str):
            raise WrongResultError(results)
        if case.graph.features & {"int8", "hybrid"}:
            raise NotComparedError("it runs, but rounds quantised layers in its own way")
        if "stateful layers in subgraphs" in case.graph.features:
            raise NotComparedError("it runs, but does not keep a layer's state in a subgraph")
        return results

    _check_at_fixed_shapes(case, run)


def for_litert(case: Case) -> None:
    _check_converted(_converted(case, "litert", False), case.session)


def in_litert(case: Case) -> None:
    is_fixed = "stateful layers" in case.graph.features  # LiteRT cannot resize their state.
    _check_in_runtime(case, "litert", _converted(case, "litert", is_fixed))


def for_tflm(case: Case) -> None:
    _check_converted(_converted(case, "tflm", True), case.session[:2])


def in_tflm(case: Case) -> None:
    _check_in_runtime(case, "tflm", _converted(case, "tflm", True))


def unrolled(case: Case) -> None:
    if "loops" not in case.graph.features or "loops on data" in case.graph.features:
        raise NotComparedError("it has no loop, or one that ends on data")
    _check_converted(_converted(case, "litert", True, unroll=True), case.session[:2])


def convert(case: Case) -> None:
    """The whole command, whose own check must not refuse a right file."""
    _check_converted(nnrun.convert(case.graph.content, "litert"), case.session)


class Path(NamedTuple):
    run: Callable[[Case], None]
    share: float = 1  # Of the graphs, for a path that is slow.


PATHS = {
    "cpu": Path(cpu),
    "threads": Path(threads),
    "samples": Path(samples),
    "long-batch": Path(long_batch),
    "opencl": Path(opencl, 0.25),
    "opencl-samples": Path(opencl_samples, 0.1),
    "export": Path(functools.partial(exported, "host"), 0.15),
    "export-compact": Path(functools.partial(exported, "compact"), 0.25),
    "for-litert": Path(for_litert),
    "in-litert": Path(in_litert),
    "for-tflm": Path(for_tflm),
    "in-tflm": Path(in_tflm),
    "unrolled": Path(unrolled),
    "convert": Path(convert, 0.1),
}
