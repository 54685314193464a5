"""`heddle` and `heddle-run`."""

import json
import shlex
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

import heddle
from sample_models import AFFINE, LOOKUP, OPEN_AFFINE, parse

BIN = Path(heddle.__file__).parents[2] / "bin"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch, x):
    monkeypatch.chdir(tmp_path)
    onnx.save(parse(AFFINE), "fixed.onnx")
    onnx.save(parse(OPEN_AFFINE), "open.onnx")
    np.save("x.npy", x)


def call(line, status=0):
    program, *arguments = shlex.split(line)
    result = subprocess.run([BIN / program, *arguments], capture_output=True, text=True, check=False)
    assert result.returncode == status, result.stderr
    return result


@pytest.mark.parametrize(
    "command", ["heddle run fixed.onnx", "heddle run m", "heddle-run m", "heddle run open.onnx"]
)
def test_runs_a_model_or_a_module(command, y):
    call("heddle compile fixed.onnx -o m")
    result = call(f"{command} --input x=x.npy --output-dir out/deep --threads 2")
    assert result.stdout == "y: f32[2, 2] -> out/deep/y.npy\n"
    assert_array_equal(np.load("out/deep/y.npy"), y, strict=True)


def test_options_may_come_before_the_model():
    assert "y: f32[2, 2]" in call("heddle run --input x=x.npy --dim batch=2 open.onnx").stdout


def test_the_runtime_alone_links_no_compiler():
    libraries = subprocess.check_output(["ldd", BIN / "heddle-run"], text=True)
    assert "LLVM" not in libraries
    assert "protobuf" not in libraries


@pytest.mark.parametrize("options", ["--shape x=5x3", "--dim batch=5", "--shape x=max,3 --dim max=5"])
def test_fixes_open_shapes(options):
    call(f"heddle compile open.onnx -o m.heddle {options}")
    assert heddle.load("m.heddle").outputs[0].shape == (5, 2)


def test_output_names_become_safe_and_distinct_file_names(x):
    graph = 'g (float[2, 3] x) => (float[2, 3] "../a/b", float[2, 3] "../a:b") {'
    onnx.save(parse(graph + '"../a/b" = Neg(x) "../a:b" = Relu(x) }'), "names.onnx")
    call("heddle run names.onnx --input x=x.npy --output-dir out")
    assert_array_equal(np.load("out/_._a_b.npy"), -x)
    assert_array_equal(np.load("out/_._a_b-2.npy"), np.maximum(x, 0))


def test_inspect_agrees_with_python():
    call("heddle compile fixed.onnx -o m.heddle")
    module = heddle.load("m.heddle")
    assert json.loads(call("heddle inspect m.heddle --json").stdout) == module.report()
    assert call("heddle inspect m.heddle --source tir").stdout == module.source("tir")
    summary = call("heddle inspect fixed.onnx").stdout
    assert "x: f32[2, 3]" in summary
    assert "project" in summary


def test_a_stripped_module_has_no_sources():
    call("heddle compile fixed.onnx -o m.heddle --strip")
    assert "stripped" in call("heddle inspect m.heddle --source asm", status=1).stderr


def test_bench_times_each_kernel():
    result = json.loads(
        call("heddle bench fixed.onnx --no-optimize --seconds 0 --json --trace t.json").stdout
    )
    assert 0 < result["latency_ms"]["min"] <= result["latency_ms"]["median"] <= result["latency_ms"]["p90"]
    assert [kernel["nodes"] for kernel in result["kernels"]] == [["project"], ["shift"], ["clamp"]]
    assert all(kernel["time_ms"] >= 0 for kernel in result["kernels"])
    events = json.loads(Path("t.json").read_text())["traceEvents"]
    assert [event["name"] for event in events] == [kernel["name"] for kernel in result["kernels"]]


@pytest.mark.parametrize("table", ["float[3] table = {10, 20, 30}", "float[1] table = {10}"])
def test_bench_makes_up_valid_indices(table):
    onnx.save(parse(LOOKUP.replace("float[3] table = {10, 20, 30}", table)), "lookup.onnx")
    assert "latency" in call("heddle bench lookup.onnx --seconds 0").stdout


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("heddle", 2, "give a command"),
        ("heddle compil", 2, "not expected: compil"),
        ("heddle compile fixed.onnx", 2, "--output"),
        ("heddle compile fixed.onnx -o fixed.onnx", 2, "would replace the model"),
        ("heddle compile open.onnx -o m --shape x=2x", 2, '"2x"'),
        ("heddle compile open.onnx -o m --shape x=2x-3", 2, '"2x-3"'),
        ("heddle compile open.onnx -o m --dim batch", 2, "NAME=VALUE"),
        ("heddle compile open.onnx -o m --dim batch=1 --dim batch=2", 2, '"batch" twice'),
        ("heddle run fixed.onnx --input x=x.npy --threads 0", 2, "--threads"),
        ("heddle inspect m.heddle --dim batch=1", 2, "already compiled"),
        ("heddle compile absent.onnx -o m", 1, "absent.onnx"),
        ("heddle compile x.npy -o m", 1, "x.npy"),
        ("heddle compile open.onnx -o m", 1, 'give sizes for "batch"'),
        ("heddle compile open.onnx -o m --dim batch=1..", 2, "a range such as 1..512"),
        ("heddle compile open.onnx -o m --memory-limit lots", 2, "not an amount of memory"),
        ("heddle bench fixed.onnx --seconds nan", 2, "--seconds"),
        ("heddle compile fixed.onnx -o absent/m", 1, 'cannot write "absent/m"'),
        ("heddle run fixed.onnx --input z=x.npy --output-dir out", 1, 'there is no input "z"'),
        ("heddle run fixed.onnx --input x=fixed.onnx", 1, "not a .npy file"),
        ("heddle bench open.onnx", 1, 'input "x" is f32[batch, 3]'),
        ("heddle-run fixed.onnx", 1, "not a Heddle module"),
        ("heddle run fixed.onnx --input x=x.npy --device cuda", 3, 'no device "cuda"'),
    ],
)
def test_a_failure_is_one_error_and_leaves_no_file(line, status, message):
    before = set(Path().iterdir())
    result = call(line, status)
    assert result.stderr.startswith("error: ")
    assert message in result.stderr
    assert result.stdout == ""
    assert set(Path().iterdir()) == before
