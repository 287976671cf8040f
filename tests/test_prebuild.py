"""The kernels that come with the package."""

import pytest

from nnrun import formats, prebuild
from nnrun.backends.cpu.abi import Kernel, MapKernel
from nnrun.backends.cpu.compiler.codegen import compile_kernel
from nnrun.backends.cpu.encoding import encode
from nnrun.backends.cpu.kernels import control
from nnrun.backends.cpu.loading import cache
from nnrun.backends.cpu.loading.processes import Worker
from nnrun.backends.cpu.target import Target
from nnrun.runtime.engine import Engine
from nnrun.runtime.settings import Settings
from tests.samples import ROOT
from tests.schedule.common import on

MOST_NUMBA_KERNELS = 120  # More would make installing slow.


def needing_numba(kernels):
    return {kernel for kernel in kernels if not isinstance(kernel.code, MapKernel)}


@pytest.mark.parametrize("cpu", ["haswell", "znver4", "cortex-a53", "cortex-a76"])
def test_a_short_list_spares_the_sample_models_numba(cpu):
    listed = needing_numba(prebuild.common_kernels(Target.named(cpu)))
    assert len(listed) <= MOST_NUMBA_KERNELS
    for path in sorted(ROOT.glob("models/*.tflite")):
        network = formats.read(path)
        engine = Engine(network, network.graphs[0], Settings(), on(cpu))
        used = encode(engine.plan(engine.analysis.example.shapes).schedule).all_kernels
        assert [str(kernel.code) for kernel in needing_numba(used) - listed] == [], path.name


def test_the_build_stores_what_a_run_would_compile(tmp_path, monkeypatch):
    """A run compiles a map in its own process, and the build in another."""
    target = Target.host()
    a_map = next(kernel for kernel in prebuild.common_kernels(target) if isinstance(kernel.code, MapKernel))
    routine = Kernel(control.jump)
    monkeypatch.setattr(prebuild, "common_kernels", lambda _: [routine, a_map])
    monkeypatch.setattr(cache, "PREBUILT", tmp_path / "prebuilt")
    monkeypatch.setenv("NNRUN_CACHE_DIR", str(tmp_path / "empty"))
    prebuild.main()
    worker = Worker()
    try:
        for kernel, compiler in (a_map, compile_kernel), (routine, worker.compile):
            symbol = cache.symbol_of(kernel, target)
            assert cache.fetch(symbol) == compiler(kernel, symbol, target)
    finally:
        worker.close()
    for entry in cache.PREBUILT.iterdir():
        entry.write_bytes(entry.read_bytes()[:-1])
    assert cache.fetch(symbol) is None
