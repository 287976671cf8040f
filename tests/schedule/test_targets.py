"""Lowering and compiling take their CPU from an argument, never from the host."""

import pytest

import nnrun
from nnrun.backends.cpu.target import Target
from nnrun.backends.plan import Plan
from nnrun.schedule.steps import Call
from tests.harness import cases
from tests.schedule.common import MODELS, lowered, on, steps_of
from tools.builder import build


@cases(**MODELS)
def test_lowering_for_aarch64_never_asks_for_the_host(case):
    asked = Target.host.cache_info()
    assert lowered(case(), on("cortex-a76")).steps
    assert Target.host.cache_info() == asked


@pytest.mark.parametrize(
    ("cpu", "instruction"),
    [("cortex-a53", "plain"), ("cortex-a76", "sdot"), ("haswell", "pmaddwd"), ("znver4", "vpdpbusd")],
)
def test_each_cpu_gets_its_own_dot_product(cpu, instruction):
    (product,) = steps_of(lowered(MODELS["int8"](), on(cpu)), Call)
    assert instruction in str(product.kernel)


def test_a_schedule_for_another_cpu_does_not_run_here():
    backend = on("haswell" if Target.host().is_aarch64 else "cortex-a76")
    plan = Plan(backend, lowered(MODELS["dense"](), backend))
    with pytest.raises(nnrun.RunError, match=f"{backend.target.cpu} cannot run in this process"):
        _ = plan.program


@pytest.mark.parametrize("triple", ["riscv64-unknown-linux-gnu", "armv7l-unknown-linux-gnueabihf", "i686-pc-windows"])
def test_an_unknown_architecture_is_refused_by_name(triple):
    with pytest.raises(nnrun.UnsupportedError, match=f"architecture {triple.split('-')[0]},.*reference backend"):
        Target(triple, "generic", ())


def test_an_unknown_cpu_is_refused_with_the_choices():
    with pytest.raises(nnrun.InputError, match=r"no CPU 'pentium'.*cortex-a76"):
        Target.named("pentium")


def test_a_host_of_an_unknown_architecture_still_validates_and_runs_the_reference(monkeypatch):
    monkeypatch.setattr(Target, "host", lambda: Target("riscv64-unknown-linux-gnu", "generic", ()))
    content = build(MODELS["dense"]())
    report = nnrun.validate(content)
    assert report.supported
    assert {layer.backend for layer in report.layers} == {"reference"}
    assert "riscv64" in report.notes[-1]
    model = nnrun.load(content, backend="reference")
    assert model.run(model.random_inputs())["output_0"].shape == (64, 80)
    with pytest.raises(nnrun.UnsupportedError, match="riscv64"):
        nnrun.load(content)
