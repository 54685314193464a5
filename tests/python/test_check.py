"""`heddle check`, its bundles, and what the commands say about devices."""

import json
import re
import runpy
import subprocess
import sys
from pathlib import Path
from unittest import mock
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest

import heddle
from sample_models import AFFINE, LOOKUP, W, parse
from test_commands import BIN, call

OPERATORS = Path(__file__).parents[2] / "docs" / "operators.md"
GPU = "--target nvptx:sm_90"
EMULATED = f"{GPU} --device emulator"
HAS_CARD = any(device.name == "cuda:0" for device in heddle.devices())


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(parse(AFFINE), "affine.onnx")


def failures_in(junit):
    cases = ElementTree.parse(junit).iter("testcase")
    return {case.get("name"): [failure.get("message") for failure in case.iter("failure")] for case in cases}


def test_every_operator_up_to_opset_29_has_a_case_that_passes_on_the_cpu():
    call("heddle check --junit results.xml")
    results = failures_in("results.xml")
    assert not any(results.values())
    table = OPERATORS.read_text().split("## Supported operators")[1].split("\n## ")[0]
    without_kernels_of_their_own = {"Scatter", "Upsample"}
    checked = {name.split("/")[0] for name in results}
    operators = {op for op in re.findall(r"`(\w+)`", table) if onnx.defs.has(op, 29)}
    assert len(operators) > 200
    assert operators - checked == without_kernels_of_their_own


@pytest.mark.parametrize(
    ("pattern", "count"), [("Not", 1), ("'Bitwise[NO]*'", 3), ("'Softmax/plus-one/*'", 4)]
)
def test_selects_by_operator_or_by_case(pattern, count):
    assert call(f"heddle check --op {pattern}").stdout.endswith(f"\n{count} passed, 0 failed\n")


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("heddle check --op Softmin", 1, 'no case matches "Softmin"'),
        ("heddle check --op Softmin --bundle b", 1, 'no case matches "Softmin"'),
        ("heddle check --target abacus", 1, "abacus"),
        ("heddle check --device emulator", 3, 'runs on "cpu"'),
        (f"heddle check {GPU} --device rocm:0", 3, '"cuda:<number>" or "emulator"'),
        ("heddle check affine.onnx --op Add", 2, "--op"),
        ("heddle check --dim batch=1", 2, "--dim"),
        ("heddle check --op Not --junit nowhere/r.xml", 1, 'cannot write "nowhere/r.xml"'),
        (f"heddle bench affine.onnx {EMULATED} --trace t.json", 2, "no times"),
        ("heddle-run --check .", 1, "not a bundle"),
        ("heddle-run m --junit r.xml", 2, "--check"),
    ],
)
def test_a_failure_says_what_is_wrong(line, status, message):
    assert message in call(line, status).stderr
    assert [path.name for path in Path().iterdir()] == ["affine.onnx"]


@pytest.mark.parametrize("options", ["", EMULATED])
def test_checks_every_value_of_a_model(options):
    values = sum(len(node.output) for node in parse(AFFINE).graph.node)
    report = call(f"heddle check affine.onnx {options}").stdout
    assert report.startswith(f"ok    {values} named values\nok    outputs")


def test_names_the_first_value_that_differs():
    # Plain loops lose every 1 that they add to 1e8, and lanes that share the sum do not.
    model = """drift (float[4096] x) => (float y) {
        same = Identity(x)
        total = ReduceSum<keepdims = 0>(same)
        y = Neg(total)
    }"""
    onnx.save(parse(model), "drift.onnx")
    np.save("x.npy", np.array([1e8, *[1] * 4094, -1e8], dtype=np.float32))
    report = call(f"heddle check drift.onnx --input x=x.npy {EMULATED}", 1).stdout
    assert '"total" is the first that differs' in report


@pytest.mark.parametrize("dtype", ["f16", "bf16", "f32", "f64"])
def test_a_bundle_passes_until_one_expected_element_is_changed(dtype):
    name = f"Softmax/plus-one/{dtype}"
    call(f"heddle check --op {name} --bundle b")
    assert re.match(rf"ok    {name}  [\d.]+ ms", call("heddle-run --check b").stdout)

    expected = np.load("b/0000/expected-0.npy")
    expected[3, 5] += 16 if dtype == "bf16" else 0.02  # bfloat16 is stored as its bits.
    np.save("b/0000/expected-0.npy", expected)
    call("heddle-run --check b --junit results.xml", 1)
    [message] = failures_in("results.xml")[name]
    assert "1 of 256 elements differ; at [3, 5]" in message


@pytest.mark.parametrize(("case", "wrong"), [("Relu/nan", 0), ("Abs/f32", np.nan), ("Not/bool", True)])
def test_a_bundle_compares_nans_and_integers_exactly(case, wrong):
    call(f"heddle check --op {case} --bundle b")
    np.save("b/0000/expected-0.npy", np.full_like(np.load("b/0000/expected-0.npy"), wrong))
    assert "elements differ" in call("heddle-run --check b", 1).stdout


def test_every_case_runs_from_a_bundle():
    written = re.match(r"wrote (\d+) cases", call("heddle check --bundle b").stdout)[1]
    assert f"\n{written} passed, 0 failed" in call("heddle-run --check b").stdout


def test_a_large_case_is_stored_small():
    call("heddle check --op ReduceSum/large --bundle b")
    assert heddle.load("b/0000/module.heddle").inputs[0].shape == (4096, 4096)
    assert sum(path.stat().st_size for path in Path("b").rglob("*")) < 1e6
    assert "1 passed" in call("heddle-run --check b").stdout


def test_a_timed_case_repeats_along_any_axis():
    call("heddle check --op MatMul/timed/f16/deep --bundle b")
    assert [x.shape for x in heddle.load("b/0000/module.heddle").inputs] == [(128, 16384), (16384, 128)]
    assert np.load("b/0000/expected-0.npy").shape == (31, 13)
    assert "1 passed" in call("heddle-run --check b").stdout


@pytest.mark.parametrize(("target", "count"), [("", 1), (GPU, 2)])
def test_only_a_bundle_for_a_card_takes_timed_cases_unasked(target, count):
    assert f"wrote {count} cases" in call(f"heddle check {target} --op 'Conv/*1x1' --bundle b").stdout


def test_a_lower_precision_is_judged_by_its_own_digits():
    assert "3 passed" in call("heddle check --op 'MatMul/weights/*' --precision f16").stdout
    call("heddle check --op MatMul/weights/64 --precision bf16 --bundle b")
    assert "1 passed" in call("heddle-run --check b").stdout


def test_a_bundles_script_runs_it():
    call("heddle check --op 'Transpose/aligned' --bundle b")
    report = subprocess.check_output([sys.executable, "b/run.py", BIN / "heddle-run"], text=True)
    assert "1 passed" in report
    assert "PyTorch" in report


def test_a_bundles_script_times_pytorch_by_the_cards_events(monkeypatch, capsys):
    call(f"heddle check {GPU} --op Conv/timed/f16/1x1 --bundle b")
    (convolution,) = json.loads(Path("b/cases.json").read_text())
    assert convolution["operands"] == ["f16[64,1024,14,14]", "f16[256,1024,1,1]"]
    integers = convolution | {"name": "TopK", "torch": "x[0].topk(5)", "operands": ["i64[3,9]"]}
    Path("b/results.xml").write_text(
        '<r><testcase name="Conv/timed/f16/1x1"><property value="0.5"/></testcase>'
        '<testcase name="TopK"><property value="2"/></testcase><testcase name="failed"/></r>'
    )
    torch = mock.MagicMock(__version__="0")
    torch.cuda.Event().elapsed_time.side_effect = [3.0] * 9 + [1.0] * 18  # Channels last is the faster.
    monkeypatch.setitem(sys.modules, "torch", torch)
    runpy.run_path("b/run.py")["compare_with_torch"](
        [convolution, integers, integers | {"name": "failed"}], 1
    )
    assert [line.split() for line in capsys.readouterr().out.splitlines()[3:]] == [
        ["Conv/timed/f16/1x1", "0.5000", "1.0000", "2.00x"],
        ["TopK", "2.0000", "1.0000", "0.50x"],
    ]
    torch.cuda.set_device.assert_called_once_with(1)


def test_the_runtime_alone_says_where_the_emulator_is():
    call(f"heddle check {GPU} --op Not --bundle b")
    assert "comes with the compiler" in call("heddle-run --check b --device emulator", 3).stderr


@pytest.mark.skipif(HAS_CARD, reason="this machine has an NVIDIA card")
def test_with_no_card_nothing_falls_back():
    assert '"emulator"' in call(f"heddle check {GPU}", 3).stderr
    assert "name an architecture" in call("heddle compile affine.onnx -o m --target nvptx", 3).stderr
    assert re.search(r"^cuda +missing: ", call("heddle devices").stdout, re.MULTILINE)


def test_lists_the_cpu_and_the_emulator():
    assert {"cpu", "emulator"} <= {device.name for device in heddle.devices() if device.is_available}


def test_bench_shows_the_emulators_counters_and_no_time():
    onnx.save(parse("negate (float[4096] x) => (float[4096] y) { y = Neg(x) }"), "negate.onnx")
    text = call(f"heddle bench negate.onnx {EMULATED} --json").stdout
    counters = json.loads(text)["kernels"][0]["counters"]
    assert counters["global_bytes_read"] == counters["global_bytes_written"] == 4 * 4096
    assert counters["accesses_by_width"] == {"16": 2048}
    table = call(f"heddle bench negate.onnx {EMULATED}").stdout
    assert "16384" in table
    assert not re.search(r"_ms|\bms\b|per_s|/s", text + table)


def test_a_saved_gpu_module_runs_and_names_a_bad_index():
    heddle.compile(parse(LOOKUP), target="nvptx:sm_90").save("m", strip=True)
    module = heddle.load("m")
    with pytest.raises(heddle.Error, match='Gather "embed": index 7 is out of range for an axis of size 3'):
        module.run({"ids": np.array([0, 7, 1, 2])}, device="emulator")
    assert module.run({"ids": np.array([2, 0, 1, 2])}, device="emulator")["rows"].tolist() == [30, 10, 20, 30]


def test_checks_each_value_against_onnx_runtime_on_given_inputs(x):
    onnx.save(parse(AFFINE), "modèle à part.onnx", save_as_external_data=True, size_threshold=0)
    np.savez("inputs.npz", x=x)
    assert (
        "3 named values"
        in call("heddle check 'modèle à part.onnx' --against onnxruntime -i inputs.npz").stdout
    )


def test_names_the_first_node_that_differs_from_onnx_runtime():
    # ONNX leaves this cast undefined: Heddle saturates, and ONNX Runtime wraps.
    body = "[double] doubled = Add(x, x) [narrow] small = Cast<to = 3>(doubled) [flip] y = Neg(small)"
    onnx.save(parse(f"wrap (float[1] x) => (int8[1] y) {{ {body} }}"), "wrap.onnx")
    np.save("x.npy", np.float32([150]))
    result = call("heddle check wrap.onnx --against onnxruntime -i x=x.npy", status=1)
    assert re.search(r'"small" is the first that differs: .* it comes from Cast "narrow"', result.stdout)


def test_says_when_onnx_runtime_cannot_be_started(monkeypatch):
    monkeypatch.setenv("HEDDLE_PYTHON", "/absent/python")
    assert (
        "cannot start /absent/python"
        in call("heddle check affine.onnx --against onnxruntime", status=1).stderr
    )


def test_checks_a_model_in_a_hub_cache_against_onnx_runtime():
    Path("blobs").mkdir()
    Path("snapshot").mkdir()
    model = parse(AFFINE)
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(W, "w"))
    onnx.save(model, "blobs/a1", save_as_external_data=True, location="weights", size_threshold=0)
    Path("blobs/weights").rename("blobs/b2")
    Path("snapshot/model.onnx").symlink_to("../blobs/a1")
    Path("snapshot/weights").symlink_to("../blobs/b2")
    assert "2 passed" in call("heddle check snapshot/model.onnx --against onnxruntime").stdout
