"""The kernel cache holds executable code. Whatever befalls it, the answers stay right."""

import os
import re
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import llvmlite.binding as llvm
import pytest

import nnrun
from nnrun.backends.cpu.abi import Compiled, Kernel
from nnrun.backends.cpu.compiler.machine import target_machine
from nnrun.backends.cpu.compiler.symbols import outside_symbols
from nnrun.backends.cpu.kernels import matmul
from nnrun.backends.cpu.loading import cache, loader
from nnrun.backends.cpu.target import Target
from tests.samples import checked_json, saved
from tools.builder import build, op, placeholder

pytestmark = pytest.mark.long

MODEL = build(op("SQUARE", placeholder(3)))
PROGRAM = f"""
import sys, nnrun
print(nnrun.load({MODEL!r}).run([1, 2, 3])["output_0"].tolist(), "nnrun.backends.cpu.loading.processes" in sys.modules)
assert "numba" not in sys.modules
"""
COMPILED, LOADED = "[1.0, 4.0, 9.0] True\n", "[1.0, 4.0, 9.0] False\n"


def start(folder, environment=(), **options):
    environment = os.environ | {"NNRUN_CACHE_DIR": str(folder)} | dict(environment)
    return subprocess.Popen(
        [sys.executable, "-c", PROGRAM], env=environment, stdout=subprocess.PIPE, text=True, **options
    )


def answer(folder, **options):
    with start(folder, **options) as process:
        printed = process.stdout.read()
    assert process.returncode == 0
    return printed


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kernels") / "new"
    assert answer(folder) == COMPILED
    return folder


@pytest.fixture
def warm(filled, tmp_path):
    return shutil.copytree(filled, tmp_path / "copy")


def test_a_warm_start_compiles_nothing_and_the_entries_are_private(filled):
    assert answer(filled) == LOADED
    assert {path.stat().st_mode & 0o077 for path in (filled, *filled.iterdir())} == {0}


def swap(first, second):
    contents = first.read_bytes()
    first.write_bytes(second.read_bytes())
    second.write_bytes(contents)


@pytest.mark.parametrize(
    "harm",
    [
        lambda entry, _: entry.write_bytes(entry.read_bytes()[:-40]),
        lambda entry, _: entry.write_bytes(entry.read_bytes()[:200] + b"\xff" + entry.read_bytes()[201:]),
        lambda entry, _: entry.chmod(0o666),
        swap,
    ],
    ids=["cut_off", "changed", "writable_by_others", "swapped"],
)
def test_a_doubtful_entry_is_replaced(warm, harm):
    harm(*sorted(warm.iterdir()))
    assert [answer(warm), answer(warm)] == [COMPILED, LOADED]


def test_other_cpu_features_get_entries_of_their_own(warm):
    feature = next(name[1:] for name in ("+avx2", "+dotprod", "+crc", "+sse4.2") if name in Target.host().features)
    assert answer(warm, environment={"NNRUN_DISABLE_FEATURES": feature}) == COMPILED


def test_a_place_that_cannot_be_written(tmp_path):
    (tmp_path / "file").touch()
    assert answer(tmp_path / "file" / "kernels") == COMPILED


def test_a_full_disk_leaves_no_part_of_an_entry(tmp_path):
    def fill_the_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    assert answer(tmp_path, environment={"PYTHONDONTWRITEBYTECODE": "1"}, preexec_fn=fill_the_disk) == COMPILED
    assert list(tmp_path.iterdir()) == []


def test_eight_first_runs_at_once(tmp_path):
    processes = [start(tmp_path) for _ in range(8)]
    assert {process.communicate()[0] for process in processes} <= {COMPILED, LOADED}
    assert answer(tmp_path) == LOADED


def test_a_symbol_that_the_process_lacks_is_an_error(tmp_path, monkeypatch):
    module = llvm.parse_assembly("declare void @absent()\ndefine void @f() {\ncall void @absent()\nret void\n}")
    code = target_machine(Target.host()).emit_object(module)
    kernel = Kernel(matmul.pack(99))
    monkeypatch.setenv("NNRUN_CACHE_DIR", str(tmp_path))
    cache.store(cache.symbol_of(kernel, Target.host()), Compiled(code, outside_symbols(llvm.parse_assembly(""), code)))
    with pytest.raises(nnrun.RunError, match="needs the symbol absent"):
        loader.addresses_of([kernel], Target.host())


def test_the_cache_command(tmp_path, cli, monkeypatch):
    monkeypatch.setenv("NNRUN_CACHE_DIR", str(folder := tmp_path / "kernels"))
    subprocess.run([sys.executable, "-m", "nnrun", "cache", "warm", saved(op("SQUARE", placeholder(3)))], check=True)
    assert answer(folder) == LOADED
    assert checked_json(cli("cache", "--json").stdout, "cache")["kernels"] == len(list(folder.iterdir()))
    (folder / "notes.txt").touch()
    assert "0 kernels" in cli("cache", "clear").stdout
    assert [path.name for path in folder.iterdir()] == ["notes.txt"]
    assert checked_json(cli("cache", "clear", "--json").stdout, "cache")["kernels"] == 0


def test_the_key_covers_every_file_that_defines_a_scalar_function():
    package = Path(nnrun.__file__).parent
    defining = {
        path for path in package.rglob("*.py") if re.search(r"^@function|[ (]Function\(", path.read_text(), re.M)
    }
    assert defining - {path for pattern in cache.SOURCES for path in package.glob(pattern)} == set()
