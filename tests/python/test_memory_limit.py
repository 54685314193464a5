"""Running under `memory_limit`."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import heddle
from memory_models import RandomProgram, hourglass, layers, random, tied_embedding, with_weights
from oracle import assert_same, run_onnxruntime
from random_graphs import RandomGraph
from test_commands import BIN

ROOT = Path(__file__).parents[2]
IDS = np.array([0, 1002, -1, 517, 64])
SEEDS = range(int(os.environ.get("HEDDLE_MEMORY_CASES", "6")))

# A model, its inputs, and a limit.
CASES = {
    "weights": (layers(12, 40), {"x0": random(8, 40)}, 40_000),
    "windows": (tied_embedding(1003, 24), {"ids": IDS}, 64_000),
    "evictions": (hourglass(8, 67, 16), {"a0": random(67, 16)}, 33_000),
}


def run_limited(model, inputs, limit, **options):
    """Checks the answers, bit for bit, and returns the report on memory."""
    module = heddle.compile(model, memory_limit=limit, **options)
    unlimited = heddle.compile(model, **options)
    memory = module.report()["memory"]
    assert memory["peak_bytes"] <= limit < unlimited.report()["memory"]["peak_bytes"]
    expected = unlimited.run(inputs)
    for _ in range(2):
        for name, output in module.run(inputs).items():
            assert_array_equal(output, expected[name])
    return memory


def least_limit(model, limit=1, **options):
    with pytest.raises(heddle.Error, match="the least that would work") as refusal:
        heddle.compile(model, memory_limit=limit, **options)
    return int(re.search(r"(\d+) bytes", str(refusal.value))[1])


def test_streams_the_weights_that_are_not_resident():
    memory = run_limited(*CASES["weights"])
    assert 0 < memory["resident_weight_bytes"] == memory["weight_bytes"] - memory["streamed_bytes"]
    assert memory["prefetched_bytes"] > 0
    assert memory["windows"] == []


def test_without_prefetching_every_copy_is_a_stall():
    without = run_limited(*CASES["weights"], prefetch=False)
    assert without["prefetched_bytes"] == 0 < without["predicted_stall_seconds"]


def test_a_limit_that_everything_fits_in_changes_nothing():
    model = CASES["windows"][0]
    report = heddle.compile(model).report()
    limited = heddle.compile(model, memory_limit="1MiB").report()
    assert (limited["kernels"], limited["memory"]["streamed_bytes"]) == (report["kernels"], 0)


def test_looks_up_and_multiplies_by_a_table_larger_than_the_limit():
    windows = run_limited(*CASES["windows"])["windows"]
    assert "table" in {window["operand"] for window in windows}
    for window in windows:
        assert window["bytes"] < 64_000 / 4
        assert window["copy_bytes"] == (window["bytes"] if window["start"] < window["use"] else 0)


def test_a_bad_index_is_reported_through_windows():
    model, _, limit = CASES["windows"]
    with pytest.raises(heddle.Error, match='Gather "embed": index 1003 is out of range'):
        heddle.compile(model, memory_limit=limit).run({"ids": np.array([0, 1, 1003, 2, 3])})


@pytest.mark.parametrize(
    ("graph", "weights"),
    [
        (
            "(float[3, 50] x) => (float[3, 333] y) { y = Gemm<transB = 1>(x, w, b) }",
            {"w": (333, 50), "b": (333,)},
        ),
        ("(float[2, 333] x) => (float[2, 333] y) { y = Gemm(x, w, x) }", {"w": (333, 333)}),
        ("(float[1, 16, 5, 5] x) => (float[1, 130, 3, 3] y) { y = Conv(x, w) }", {"w": (130, 16, 3, 3)}),
        (
            "(float[1, 56, 4, 4] x) => (float[1, 210, 2, 2] y) { y = Conv<group = 7>(x, w, b) }",
            {"w": (210, 8, 3, 3), "b": (210,)},
        ),
        (
            """(float[1, 24, 2, 2] x) => (float[1, 67, 4, 4] y) {
                y = ConvTranspose<strides = [2, 2], pads = [1, 1, 1, 1]>(x, w, b)
            }""",
            {"w": (24, 67, 4, 4), "b": (67,)},
        ),
        ("(float[70, 1, 16] x) => (float[70, 1, 16] y) { y = MatMul(x, w) }", {"w": (70, 16, 16)}),
        (
            "(float[2, 256] x) => (float[2, 300] y) { w = DequantizeLinear(q, s) y = MatMul(x, w) }",
            {"q": np.int8(random(256, 300) * 20), "s": np.array(0.003, np.float32)},
        ),
        (
            """(float[50] x) => (float[333] y) <int64[1] axes = {1}> {
                d = Sub(w, x) s = Mul(d, d) y = ReduceSum<keepdims = 0>(s, axes)
            }""",
            {"w": (333, 50)},
        ),
        ("(float[50] x) => (float[150, 50] y) { d = Sub(w, x) y = Tanh(d) }", {"w": (150, 50)}),
    ],
    ids=[
        "gemm",
        "residual",
        "conv",
        "grouped",
        "transposed",
        "batch",
        "quantized",
        "distances",
        "elementwise",
    ],
)
def test_windows_serve_any_operator_with_an_axis_to_cut(graph, weights):
    model = with_weights(f"one {graph}", **weights)
    inputs = {"x": random(*(dim.dim_value for dim in model.graph.input[0].type.tensor_type.shape.dim))}
    module = heddle.compile(model, memory_limit=48_000)
    assert module.report()["memory"]["windows"]
    assert_same([module.run(inputs)["y"]], run_onnxruntime(model, inputs))


def test_a_weight_that_one_node_reads_whole_is_no_window_there():
    model = with_weights(
        """g (float[128] x, int64[128] labels) => (float[128] y, float loss) {
            a = MatMul(w, x) y = MatMul(v, a) loss = NegativeLogLikelihoodLoss(w, labels)
        }""",
        w=(128, 128),
        v=(128, 128),
    )
    module = heddle.compile(model, memory_limit=80_000)
    memory = module.report()["memory"]
    assert max(window["bytes"] for window in memory["windows"]) < 128 * 128 * 4 <= memory["arena_bytes"]
    inputs = {"x": random(128), "labels": np.arange(128) * 5 % 128}
    assert_same(list(module.run(inputs).values()), run_onnxruntime(model, inputs))


def test_evicts_values_that_are_needed_much_later():
    assert run_limited(*CASES["evictions"])["evicted_bytes"] > 0


@pytest.mark.parametrize("case", CASES)
def test_the_least_limit_that_an_error_gives_works(case):
    model, inputs, _ = CASES[case]
    least = least_limit(model)
    assert least_limit(model, least - 1) == least
    module = heddle.compile(model, memory_limit=least)
    assert module.report()["memory"]["peak_bytes"] <= least
    assert_same(list(module.run(inputs).values()), run_onnxruntime(model, inputs))


@pytest.mark.parametrize("seed", SEEDS)
def test_random_graphs_run_in_their_least_limit_and_above_it(seed):
    graph = RandomGraph(seed)
    model = graph.model()
    expected = run_onnxruntime(model, graph.inputs)
    least = least_limit(model)
    assert least_limit(model, least - 1) == least
    most = heddle.compile(model).report()["memory"]["peak_bytes"]
    for limit in least, max(least, (least + most) // 2):
        module = heddle.compile(model, memory_limit=limit)
        assert module.report()["memory"]["peak_bytes"] <= limit
        assert_same(list(module.run(graph.inputs).values()), expected)


def test_an_error_names_the_kernel_that_needs_the_most():
    model = with_weights(
        """g (float[64, 4] x) => (float[64, 4] y) {
            a = MatMul(x, u) [widest] b = MatMul(a, v) y = MatMul(b, w)
        }""",
        u=(4, 16),
        v=(16, 24),
        w=(24, 4),
    )
    with pytest.raises(heddle.Error, match=r"kernel \w+ \(widest\)"):
        heddle.compile(model, memory_limit=1000)


@pytest.mark.parametrize("streams", ["early", "late"])
@pytest.mark.parametrize("target", ["cuda:sm_90", "nvptx:sm_80", "rocm:gfx942"])
@pytest.mark.parametrize("case", CASES)
def test_streams_in_the_emulator(case, target, streams, monkeypatch):
    monkeypatch.setenv("HEDDLE_EMULATOR_STREAMS", streams)
    model, inputs, limit = CASES[case]
    module = heddle.compile(model, target=target, memory_limit=limit)
    assert module.report()["memory"]["prefetched_bytes"] > 0
    assert_same(list(module.run(inputs, device="emulator").values()), run_onnxruntime(model, inputs))


def test_serves_a_range_of_sizes():
    model = tied_embedding(1003, 24, tokens="tokens")
    module = heddle.compile(model, dims={"tokens": (1, 5)}, memory_limit=64_000)
    assert module.report()["memory"]["windows"]
    for ids in IDS, IDS[:2]:
        assert_same([module.run({"ids": ids})["logits"]], run_onnxruntime(model, {"ids": ids}))


def test_counts_and_keeps_state():
    model, inputs, limit = CASES["weights"]
    context = heddle.compile(model, state={"x12": "x0"}, memory_limit=limit).context()
    context.run(inputs)
    context.run({})
    once = run_onnxruntime(model, inputs)[0]
    assert_allclose(context.state()["x0"], run_onnxruntime(model, {"x0": once})[0], atol=1e-4)


def test_streams_within_loops_and_branches():
    model = with_weights(
        """g (float[4, 60] x, int64 trips, bool flag) => (float[4, 60] y) {
            skip = MatMul(x, w0)
            looped = Loop(trips, , skip) <body = body (int64 i, bool go, float[4, 60] h)
                => (bool on, float[4, 60] next) {
                on = Identity(go) a = MatMul(h, w1) b = Tanh(a) next = MatMul(b, w2)
            }>
            chosen = If(flag) <
                then_branch = yes () => (float[4, 60] p) { p = MatMul(looped, w3) },
                else_branch = no () => (float[4, 60] q) { q = MatMul(looped, w4) }>
            y = Add(chosen, skip)
        }""",
        **{f"w{i}": (60, 60) for i in range(5)},
    )
    module = heddle.compile(model, memory_limit=30_000)
    assert module.report()["memory"]["prefetched_bytes"] > 0
    for trips, flag in (0, True), (3, False):
        inputs = {"x": random(4, 60), "trips": np.array(trips), "flag": np.array(flag)}
        assert_same([module.run(inputs)["y"]], run_onnxruntime(model, inputs))


@pytest.mark.parametrize("seed", SEEDS)
def test_random_control_flow_with_state_and_ranges(seed):
    program = RandomProgram(seed)
    target, device = ("nvptx:sm_80", "emulator") if seed % 4 == 3 else ("cpu", "cpu")
    options = {"target": target, "dims": {"rows": (1, 9) if seed % 2 else 9}}
    if seed % 3:
        options["state"] = {program.outputs[0]: "h"}
    least = least_limit(program.model, **options)
    for limit in None, least, least + 4000:
        module = heddle.compile(program.model, memory_limit=limit, **options)
        for rows, trips, flag in (9, 3, True), (9, 0, False), (4 if seed % 2 else 9, 2, False):
            inputs = program.inputs(rows, trips, flag)
            outputs = module.run(inputs, device=device)
            assert_same([outputs[name] for name in program.outputs], run_onnxruntime(program.model, inputs))


def test_each_rank_streams_its_own_shards():
    model, inputs, _ = CASES["weights"]
    shardings = {f"w{i}": '[{}, {"a"}]' for i in range(12)}
    module = heddle.compile(
        model, target="nvptx:sm_90", mesh={"a": 2}, shardings=shardings, memory_limit=24_000
    )
    assert module.report()["memory"]["streamed_bytes"] > 0
    assert_same(list(module.run(inputs, device="emulator").values()), run_onnxruntime(model, inputs))


@pytest.mark.parametrize("prefetch", [True, False])
def test_a_failed_read_is_an_error(tmp_path, prefetch):
    model, inputs, limit = CASES["weights"]
    path = tmp_path / "m.heddle"
    heddle.compile(model, memory_limit=limit, prefetch=prefetch).save(path, strip=True)
    whole = path.read_bytes()
    module = heddle.load(path)
    expected = module.run(inputs)["x12"]

    path.write_bytes(bytes(len(whole)))
    with pytest.raises(heddle.Error, match="fail their checksum"):
        module.run(inputs)
    path.write_bytes(b"")
    with pytest.raises(heddle.Error, match="it has been truncated"):
        module.run(inputs)
    path.write_bytes(whole)
    assert_array_equal(module.run(inputs)["x12"], expected)


def test_a_scratch_file_that_cannot_be_made_is_an_error(tmp_path, monkeypatch):
    model, inputs, limit = CASES["evictions"]
    module = heddle.compile(model, memory_limit=limit)
    monkeypatch.setenv("TMPDIR", str(tmp_path / "missing"))
    with pytest.raises(heddle.Error, match="cannot make the scratch file"):
        module.run(inputs)


def peak_kibibytes(module, output_name):
    # A child starts with its parent's peak, so a small process must start it.
    measure = "import os, sys; print(os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], {}), 0)[2].ru_maxrss)"
    command = [sys.executable, "-S", "-c", measure, BIN / "heddle-run", module, "--input", "x0=x.npy"]
    output, kibibytes = subprocess.check_output(command, text=True).splitlines()
    assert output == f"{output_name}: f32[8, 512]"
    return int(kibibytes)


def test_the_runtime_stays_near_the_limit_and_the_trace_shows_its_copies(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    heddle.compile(layers(64, 512), memory_limit="8MiB").save("m")
    heddle.compile(layers(1, 512)).save("small")
    np.save("x.npy", random(8, 512))
    # The program's own size, which a sanitizer multiplies, is no part of the limit.
    assert peak_kibibytes("m", "x64") - peak_kibibytes("small", "x1") <= (8 + 16) * 1024

    subprocess.run([BIN / "heddle", "bench", "m", "--seconds", "0.01", "--trace", "trace.json"], check=True)
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    copies = [event for event in events if event["cat"] == "copy"]
    assert (
        sum(copy["args"]["bytes"] for copy in copies) == heddle.load("m").report()["memory"]["streamed_bytes"]
    )
    assert {copy["tid"] for copy in copies} - {event["tid"] for event in events if event["cat"] == "kernel"}


def test_the_tutorial_runs():
    subprocess.run([sys.executable, ROOT / "tutorials" / "memory_limit.py"], check=True)
