"""State, threads, blocks, precision and failures on a device."""

import gc
import os
import pickle
import signal
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyopencl as cl
import pytest

import nnrun
from nnrun.backends.interface import Workspace
from nnrun.backends.opencl import backend
from nnrun.backends.opencl.memory import Memory
from nnrun.backends.opencl.source import expressions
from tests.harness import TOLERANCE, cases, given
from tests.opencl.common import assert_as_reference, noise, only, placement
from tests.samples import ROOT
from tools.builder import Graph, build, op, placeholder
from tools.builder.layers import dense, lstm_weights, random_weights, sequence_lstm
from tools.builder.loops import assign, call_once, for_loop, read, while_loop

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("device", "interruptible")]
LSTM = build(sequence_lstm(placeholder(1, None, 3), lstm_weights(3, 5)))
TABLE = np.int32([1, 2, 3, 0])
DENSE = build(dense(placeholder(None, 3), 2))


def on_both(content):
    return nnrun.load(content, backend="opencl"), nnrun.load(content)


def assert_close(actual, expected):
    np.testing.assert_allclose(only(actual), only(expected), TOLERANCE, TOLERANCE, strict=True)


def test_weights_and_state_stay_on_the_device(traffic):
    ours, theirs = (model.session() for model in on_both(LSTM))
    for _ in range(3):
        traffic.clear()
        assert_close(ours.run(noise(1, 30, 3)), theirs.run(noise(1, 30, 3)))
    assert [kind for kind in traffic if kind != "launch"] == ["upload", "download"]
    assert traffic.count("launch") <= 3


def test_a_new_length_builds_nothing(device, monkeypatch):
    ours, theirs = on_both(LSTM)
    ours.run(noise(1, 30, 3))
    monkeypatch.setattr(device, "build", None)
    for length in range(17, 33):
        assert_close(ours.run(noise(1, length, 3)), theirs.run(noise(1, length, 3)))


def test_state_passes_between_the_device_and_the_cpu(tmp_path):
    ours, theirs = map(nnrun.Stream, on_both(LSTM))
    x = noise(1, 30, 3)
    for source, target in (ours, theirs), (theirs, ours):
        source.run(x)
        source.save(tmp_path / "state.npz")
        target.load(tmp_path / "state.npz")
        assert_close(target.run(x), source.run(x))
    ours.reset()
    assert_close(ours.run(x), nnrun.load(LSTM).run(x))


def test_a_variable_may_be_read_on_the_device_and_assigned_on_the_cpu():
    initialise = call_once(v=np.ones((2, 4), np.float32))
    total = op("CUMSUM", dense(op("ADD", read("v", 2, 4), given(2, 4), shape=(2, 4)), 4), 1)
    model = Graph(total, effects=[initialise, assign("v", total)])
    assert {("READ_VARIABLE", "opencl"), ("ASSIGN_VARIABLE", "native")} <= set(placement(model))
    assert_as_reference(model, whole=False)


def test_a_bad_index_is_explained_and_leaves_the_state_alone():
    initialise = call_once(v=np.zeros((2, 2, 3), np.float32))
    total = op("ADD", read("v", 2, 2, 3), op("GATHER", random_weights(5, 3), placeholder(2, 2, dtype="int32")))
    ours, theirs = (model.session() for model in on_both(build(Graph(total, effects=[initialise, assign("v", total)]))))
    for session in ours, theirs:
        session.run([[1, 2], [3, 4]])
        with pytest.raises(nnrun.RunError, match=r"GATHER.*index 1000000000 at position \[1,0\].* 0 to 4"):
            session.run([[1, 2], [10**9, -7]])
    assert_close(ours.run([[0, 1], [2, 3]]), theirs.run([[0, 1], [2, 3]]))


@cases(
    check_first=lambda _, k: [op("BITWISE_XOR", k, 1, shape=(4,)), assign("v", op("GATHER", TABLE, k, shape=(4,)))],
    check_last=lambda _, k: [op("GATHER", TABLE, k, shape=(4,)), assign("v", op("ADD", k, 1, shape=(4,)))],
)
def test_a_bad_index_in_a_loop_leaves_no_variable_half_written(case):
    loop = for_loop(2, case, placeholder(4, dtype="int32"))[0]
    content = build(Graph(loop, effects=[call_once(v=np.zeros(4, np.int32))]))
    ours, theirs = (model.session() for model in on_both(content))
    for session in ours, theirs:
        with pytest.raises(nnrun.RunError, match="index 99"):
            session.run([0, 1, 99, 3])
    np.testing.assert_equal(ours.state.values(), theirs.state.values())


def test_a_loop_reports_its_first_fault_and_not_what_came_of_it():
    def body(_, a, b):
        zeros = op("GATHER", np.zeros(4, np.int32), a, shape=(2,))
        return [op("GATHER", np.int32([0, 1, 50]), op("ADD", b, zeros), shape=(2,)), b]

    loop = for_loop(3, body, placeholder(2, dtype="int32"), placeholder(2, dtype="int32"))[0]
    with pytest.raises(nnrun.RunError, match=r"index 7 at position \[1\]"):
        nnrun.load(build(loop), backend="opencl").session().run(input_0=[0, 0], input_1=[0, 7])


def test_blocks_run_side_by_side_and_arrive_in_order(monkeypatch, traffic):
    monkeypatch.setattr(backend, "BLOCKING", backend.BLOCKING._replace(least_input_bytes=1, most_input_bytes=1200))
    ours, theirs = on_both(DENSE)
    assert_close(ours.run(noise(1000, 3)), theirs.run(noise(1000, 3)))
    assert traffic.count("upload") == 10


def test_sessions_on_several_threads_do_not_disturb_one_another():
    def follow(model, seed):
        session = model.session()
        return [only(session.run(noise(1, 30, 3) * seed)) for _ in range(20)]

    ours, theirs = on_both(LSTM)
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(follow, [ours] * 4, range(4)))
    np.testing.assert_allclose(results, [follow(theirs, seed) for seed in range(4)], TOLERANCE, TOLERANCE)


def test_a_model_pickles_with_its_device_and_precision():
    model = nnrun.load(DENSE, backend="opencl", device=0, precision="float16")
    assert pickle.loads(pickle.dumps(model)).settings == model.settings


def test_float16_rounds_weights_and_sums_in_float32():
    weights = np.full((4, 8192), 1 + 2**-12, np.float32)
    model = nnrun.load(
        build(op("FULLY_CONNECTED", placeholder(1, 8192), weights, None)), backend="opencl", precision="float16"
    )
    assert only(model.run(np.full((1, 8192), 16, np.float32))).tolist() == [[16 * 8192] * 4]


def test_float16_keeps_totals_in_float32():
    total = op("ADD", read("v", 1, 1), op("MEAN", placeholder(1, 8192), [1], keep_dims=True), shape=(1, 1))
    effects = [call_once(v=np.full((1, 1), 1e6, np.float32)), assign("v", total)]
    session = nnrun.load(build(Graph(total, effects=effects)), backend="opencl", precision="float16").session()
    assert [only(session.run(np.ones((1, 8192)))).item() for _ in range(2)] == [1_000_001, 1_000_002]
    counter = op("NEG", for_loop(10, lambda _, x: [op("ADD", x, 1.0, shape=(1,))], placeholder(1))[0])
    assert only(nnrun.load(build(counter), backend="opencl", precision="float16").session().run([2045])) == -2055


def test_float16_saturates_so_that_masks_work():
    keep = placeholder(6, 6)
    mask = op("MUL", op("SUB", 1.0, keep), np.triu(np.full((6, 6), -1e9, np.float32), 1))
    scores = op("ADD", op("TRANSPOSE", op("MUL", op("TRANSPOSE", mask, [1, 0]), 1e4), [1, 0]), noise(6, 6))
    content = build(op("SOFTMAX", scores, beta=1.0))
    x = np.tril(np.ones((6, 6), np.float32), 2)
    actual = only(nnrun.load(content, backend="opencl", precision="float16").run(x))
    np.testing.assert_allclose(actual, only(nnrun.load(content).run(x)), atol=1e-3)


def test_float16_saturates_alike_for_any_number_of_samples_and_compare_shows_it(cli):
    hidden = op("FULLY_CONNECTED", placeholder(1, 64), np.full((64, 64), 1e4, np.float32), None)
    content = build(op("FULLY_CONNECTED", hidden, np.full((64, 64), 2**-14, np.float32), None))
    model = nnrun.load(content, backend="opencl", precision="float16")
    assert {only(model.run(np.ones((count, 64))))[0, 0] for count in (1, 1000)} == {65504 / 256}
    Path("model.tflite").write_bytes(content)
    np.save("ones.npy", np.ones(64))
    options = "--backend", "opencl", "--precision", "float16"
    cli("compare", "model.tflite", "-i", "ones.npy", "--limit", 0.1, *options, code=1)


def test_an_interrupted_call_leaves_no_fault_behind(monkeypatch):
    content = build(op("GATHER", random_weights(5, 3), placeholder(1, dtype="int32")))
    ours, theirs = (model.session() for model in on_both(content))
    with monkeypatch.context() as patch:
        patch.setattr(Memory, "wait", lambda _: signal.raise_signal(signal.SIGINT))
        with pytest.raises(KeyboardInterrupt):
            ours.run([99])
    assert_close(ours.run([1]), theirs.run([1]))


def test_running_out_of_memory_is_explained_and_leaves_the_session_usable(device, monkeypatch):
    ours, theirs = (model.session() for model in on_both(LSTM))
    for session in ours, theirs:
        session.run(noise(1, 30, 3))
    allocate = device.allocate
    with monkeypatch.context() as patch:
        patch.setattr(device, "allocate", lambda size, *flags: allocate(size << 40, *flags))
        with pytest.raises(nnrun.RunError, match="too little memory"):
            ours.run(noise(1, 32, 3))
    assert_close(ours.run(noise(1, 30, 3)), theirs.run(noise(1, 30, 3)))


def test_a_failed_build_is_explained_and_leaves_the_session_usable(monkeypatch):
    ours, theirs = (model.session() for model in on_both(DENSE))
    with monkeypatch.context() as patch:
        patch.setattr(expressions, "preamble", lambda limits: "#error unheard of\n")
        with pytest.raises(nnrun.RunError, match=r"could not build.*unheard of"):
            ours.run(noise(1, 3))
    assert_close(ours.run(noise(1, 3)), theirs.run(noise(1, 3)))


def test_a_kernel_that_needs_smaller_groups_gets_them(device, monkeypatch):
    wanted = device.limits.group_size // 2
    sizes = []
    launch = cl.enqueue_nd_range_kernel
    monkeypatch.setattr(device, "largest_group", lambda program, name: wanted)
    monkeypatch.setattr(cl, "enqueue_nd_range_kernel", lambda *given: sizes.append(given[-1]) or launch(*given))
    assert_close(*(model.run(noise(1, 3)) for model in on_both(DENSE)))
    assert set(sizes) == {(wanted,)}


def counting(limit):
    return while_loop(
        lambda x, end: op("LESS", x, end, dtype="bool"), lambda x, end: [op("ADD", x, 1.0), end], 0.0, limit
    )


def turning(x):
    return for_loop(
        op("STRIDED_SLICE", op("SHAPE", x, dtype="int32"), [0], [1], [1], shrink_axis_mask=1),
        lambda _, y: [op("COS", y)],
        op("SUM", x, [0], shape=()),
    )


@pytest.mark.parametrize(
    ("model", "short", "long"),
    [(counting(placeholder())[0], 3.0, 9e5), (turning(placeholder(None)), np.ones(5), np.ones(900_000))],
    ids=["on the host", "in one launch"],
)
def test_ctrl_c_leaves_the_session_usable(model, short, long, traffic):
    ours, theirs = (loaded.session() for loaded in on_both(build(model)))

    def interrupt():
        while "launch" not in traffic:
            time.sleep(0.001)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        while True:
            ours.run(long)
    assert_close(ours.run(short), theirs.run(short))


def test_an_executable_frees_its_memory_without_the_garbage_collector():
    session = nnrun.load(build(counting(placeholder())[0]), backend="opencl").session()
    engine = session.executor.engine
    executable = engine.plan(((),)).load(Workspace(session.state))
    staging = weakref.ref(executable.inputs[0].base)
    gc.disable()
    try:
        del executable
        assert staging() is None
    finally:
        gc.enable()


def test_a_forked_process_is_told_to_spawn(device, monkeypatch):
    model = nnrun.load(DENSE, backend="opencl")
    monkeypatch.setattr(device, "process", -1)
    with pytest.raises(nnrun.RunError, match="spawn"):
        model.run(noise(1, 3))


def test_every_command_takes_the_backend(cli, device):
    path = ROOT / "models" / "lstm_cell.tflite"
    options = "--backend", "opencl", "--device", device.name
    cli("infer", path, "-o", "golden.npy")
    cli("infer", path, "--expect", "golden.npy", *options)
    cli("compare", path, "--limit", 0.01, "--precision", "float16", *options)
    assert "LSTM" in cli("bench", path, "--seconds", 0, "--profile", *options).stdout
    assert "1 on the OpenCL device and 0 on the CPU" in cli("validate", path, *options).stdout
    cli("cache", "warm", path, *options)
