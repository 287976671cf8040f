"""Libraries as C programs meet them. `make test-export` runs these, with the tools that `tools.boards` names."""

import os
import re
import subprocess

import numpy as np
import pytest

import nnrun
from nnrun.jobs.exporting.example import MOST_EMBEDDED
from tests.export.common import MODELS, integer_lstm
from tests.harness import assert_exported_agrees, cases, given, quantized
from tests.samples import ROOT
from tools.benchmark.microcontroller import count, multiply_adds
from tools.boards import AVX512_CPUS, BOARDS
from tools.builder import Graph, build, op
from tools.builder.images import pool
from tools.builder.layers import dense
from tools.builder.quantized import quantized_dense

pytestmark = pytest.mark.skipif(not os.environ.get("NNRUN_TEST_BOARDS"), reason="It needs cross-compilers.")
STRICT = "-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-pedantic", "-Werror"
USUAL = "host", "cortex-a76", "cortex-m4"
MICROCONTROLLERS = [cpu for cpu in BOARDS if cpu.startswith("cortex-m")]
SAMPLES = sorted(ROOT.glob("models/*.tflite"))


def exported(source, cpu, folder, name="net"):
    source = source if isinstance(source, os.PathLike) else build(source)
    shapes = {x.name: [3 if n is None else n for n in x.shape] for x in nnrun.load(source).inputs}
    return nnrun.export(source, cpu, name, folder, shapes)


def tool(cpu, name, *arguments):
    prefix = BOARDS[cpu].compiler[0].rpartition("-")[0]
    return subprocess.check_output([f"{prefix}-{name}" if prefix else name, *arguments], text=True)


def run_c(cpu, folder, text, *arguments):
    (folder / "own.c").write_text(text)
    BOARDS[cpu].build(folder, "own.c", *arguments)
    return BOARDS[cpu].run(folder)


@pytest.mark.parametrize("cpu", USUAL)
@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.stem)
def test_the_example_of_each_sample(path, cpu, tmp_path):
    exported(path, cpu, tmp_path)
    BOARDS[cpu].build(tmp_path, "-std=c99", *STRICT, "main.c", "libnet.a")
    assert BOARDS[cpu].run(tmp_path) == "net: the outputs are right\n"


@pytest.mark.parametrize(
    "cpu", ["x86-64", *AVX512_CPUS[:2], "cortex-a53", "cortex-a76", "neoverse-v2", *MICROCONTROLLERS]
)
def test_each_instruction_set_gives_the_interpreters_integers(cpu):
    assert_exported_agrees([*MODELS["floats"](), *MODELS["integers"](), *MODELS["ends"]()], cpu)


@pytest.mark.parametrize("cpu", ["cortex-m4", "cortex-m55"])
def test_nan_spreads_and_compares_as_in_the_interpreter(cpu):
    x = given(1, 4, 4, 8)
    comparisons = "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL", "EQUAL", "NOT_EQUAL"
    pairs = (x, x), (x, 0.5), (0.5, x), (x, 0.0), (0.0, x)
    outputs = [
        *(op(name, x) for name in ("RELU", "RELU6", "LOGISTIC", "TANH", "EXP", "ELU", "HARD_SWISH")),
        *(op(name, *pair) for name in ("MINIMUM", "MAXIMUM") for pair in pairs),
        *(op(name, *pair, dtype="bool") for name in comparisons for pair in pairs),
        op("SOFTMAX", x, beta=1.0),
        op("REDUCE_MAX", x, [3]),
        op("REDUCE_MIN", x, [1]),
        op("ARG_MAX", x, 3, dtype="int32", output_type="int32"),
        pool("MAX_POOL_2D", x, (2, 2), (1, 1)),
        dense(x, 8, fused_activation_function="RELU6"),
    ]
    values = np.linspace(-2, 2, 128, dtype=np.float32)
    values[::21] = np.nan
    assert_exported_agrees(outputs, cpu, [[values.reshape(x.shape)]])


def test_control_flow_on_a_microcontroller():
    assert_exported_agrees(MODELS["control"](), "cortex-m4")


@cases(
    nearly_nothing=lambda x: op("MEAN", op("SUB", x, op("MEAN", x, [1], keep_dims=True)), [1]),
    long=lambda _: op("TANH", given(3, MOST_EMBEDDED)),
)
def test_the_example_passes_and_stays_short(case, tmp_path):
    made = exported(case(given(1, 999)), "cortex-a53", tmp_path)
    assert made.example.read_text().count(",") < 2.1 * MOST_EMBEDDED
    BOARDS["cortex-a53"].build(tmp_path, "main.c", "libnet.a")
    assert BOARDS["cortex-a53"].run(tmp_path) == "net: the outputs are right\n"


@cases(floats=dense(given(2, 32), 32), integers=quantized_dense(quantized(2, 32), 32))
def test_the_example_notices_wrong_weights(case, tmp_path):
    made = exported(case, "host", tmp_path)
    content = made.library.read_bytes()
    (start,) = re.findall(r"net_weights\s+PROGBITS\s+\w+ (\w+)", tool("host", "readelf", "-SW", made.library))
    start = content.index(b"\x7fELF") + int(start, 16) + 256
    made.library.write_bytes(content[:start] + bytes(256) + content[start + 256 :])
    BOARDS["host"].build(tmp_path, "main.c", "libnet.a")
    with pytest.raises(RuntimeError, match="values are wrong"):
        BOARDS["host"].run(tmp_path)


@pytest.mark.parametrize("compiler", [("cc", "-std=c99"), ("c++", "-xc++", "-std=c++11")], ids=["c", "c++"])
def test_every_type_and_any_name_compiles_cleanly(compiler, tmp_path):
    names = "*/ #error", "/* ??/", "int", "end\\", "\n#error", "größe", "errno", "", "%s", "{0}", '"'
    exported(Graph(dict(zip(names, MODELS["ends"](), strict=True)), signature="main"), "host", tmp_path)
    subprocess.run([*compiler, *STRICT, "main.c", "-xnone", "libnet.a", "-lm"], cwd=tmp_path, check=True)
    subprocess.run(["./a.out"], cwd=tmp_path, check=True)


@pytest.mark.parametrize("cpu", [*USUAL, "cortex-m7"])
def test_what_a_library_shows_and_needs(cpu, tmp_path):
    made = exported([*MODELS["floats"](), *MODELS["integers"]()], cpu, tmp_path)
    symbols = re.findall(r" (\w) (\S+)\n", tool(cpu, "nm", made.library))
    assert {name for kind, name in symbols if kind.isupper() and kind != "U"} == {"net_reset", "net_run"}
    assert all(re.fullmatch(r"memcpy|memset|powf|__aeabi_(?!unwind)\w+", name) for kind, name in symbols if kind == "U")
    read_only, data, zeroed = map(int, tool(cpu, "size", made.library).splitlines()[1].split()[:3])
    assert (data, zeroed) == (0, 0)
    assert made.flash_bytes <= read_only <= made.flash_bytes + 64
    assert not re.search(r"\t.*(\b[xw]18\b|\.f64)", tool(cpu, "objdump", "-d", made.library))
    if cpu not in MICROCONTROLLERS:
        tool(cpu, "gcc", "-shared", "-Wl,-z,text,-u,net_run", made.library, "-o", tmp_path / "libnet.so")


@pytest.mark.parametrize("cpu", [*USUAL, "cortex-m55"])
def test_the_stack_is_as_stated(cpu, tmp_path):
    made = exported(integer_lstm(quantized(1, 5, 8), 16), cpu, tmp_path)
    text = """
        #include <stdio.h>
        #include "net.h"
        static net_context context;
        static int8_t x[NET_INPUT0_SIZE], y[NET_OUTPUT0_SIZE];
        int main(void) {
            volatile unsigned char *top = __builtin_alloca(1);
            int depth = 16384;
            net_reset(&context);
            net_run(&context, x, y);
            for (int i = 64; i <= depth; i++) top[-i] = 0xA5;
            net_run(&context, x, y);
            while (top[-depth] == 0xA5) depth--;
            printf("%d", depth);
        }
    """
    in_c_library = 48
    assert made.stack_bytes - 320 < int(run_c(cpu, tmp_path, text, "libnet.a")) <= made.stack_bytes + in_c_library


def test_two_models_run_on_many_threads(tmp_path):
    for name, path in ("one", "flex_gru"), ("two", "waveform_hybrid"):
        exported(ROOT / f"models/{path}.tflite", "host", tmp_path, name)
    text = """
        #include <pthread.h>
        #include <stdio.h>
        #include <string.h>
        #include "one.h"
        #include "two.h"
        static struct { float one[ONE_OUTPUT0_SIZE], two[TWO_OUTPUT0_SIZE]; } results[5];
        static void *work(void *number) {
            float x[64];
            one_context first;
            two_context second;
            one_reset(&first);
            two_reset(&second);
            for (int call = 0; call < 500; call++) {
                for (int i = 0; i < 64; i++) x[i] = (i * call % 7 - 3) / 3.f;
                if (one_run(&first, x, results[(long)number].one) || two_run(&second, x, results[(long)number].two))
                    puts("failed");
            }
            return 0;
        }
        int main(void) {
            pthread_t threads[5];
            work(0);
            for (long n = 1; n < 5; n++) pthread_create(&threads[n], 0, work, (void *)n);
            for (long n = 1; n < 5; n++) pthread_join(threads[n], 0);
            for (long n = 1; n < 5; n++) printf("%d", memcmp(results, results + n, sizeof *results));
        }
    """
    assert run_c("host", tmp_path, text, "libone.a", "libtwo.a", "-pthread") == "0000"


@cases(**MODELS)
def test_valgrind_finds_nothing(case, tmp_path):
    """On the heap, each array has edges, and the context starts undefined. Valgrind has no AVX-512."""
    made = exported(case(), "x86-64-v3", tmp_path)
    text = made.example.read_text().replace("static net_context context;", "").replace("&context", "context")
    arrays = re.search(r"net_run\(context, (.*)\);", text)[1].split(", ")
    sizes = {name: f"NET_{name.upper()}_SIZE * sizeof *{name}" for name in arrays}
    before = "".join(f"void *own_{name} = malloc({size});" for name, size in sizes.items())
    before += "".join(f"memcpy(own_{name}, {name}, {size});" for name, size in sizes.items() if "input" in name)
    after = "".join(f"memcpy({name}, own_{name}, {size});" for name, size in sizes.items() if "output" in name)
    text = text.replace("net_reset(", f"void *context = malloc(NET_CONTEXT_BYTES); {before} net_reset(")
    text = re.sub(r"net_run\(.*", f"net_run(context, own_{', own_'.join(arrays)}); {after}", text)
    (tmp_path / "heap.c").write_text("#include <string.h>\n" + text)
    BOARDS["host"].build(tmp_path, "heap.c", "libnet.a")
    subprocess.run(["valgrind", "--quiet", "--error-exitcode=9", "./program"], cwd=tmp_path, check=True)


@cases(floats=dense(given(1, 96), 96), integers=quantized_dense(quantized(1, 96), 96))
def test_instructions_of_a_dense_layer(case, tmp_path):
    exported(case, "cortex-m4", tmp_path)
    assert 1 < count(tmp_path, "cortex-m4").total() / multiply_adds(build(case)) <= 2.5
