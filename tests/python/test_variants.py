"""One module for several targets."""

import json
import platform
import subprocess

import numpy as np
import onnx.numpy_helper
import pytest

import heddle
from oracle import assert_same, run_onnxruntime
from sample_models import parse

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the targets are x86-64's")

GPUS = ["nvptx:sm_80", "rocm:gfx942"]
TABLE = np.random.default_rng(0).standard_normal((8192, 32), dtype=np.float32)
INPUTS = {"ids": np.array([5, 8191, 0])}


def lookup():
    model = parse("""g (int64[n] ids) => (float[n, 2] y) <int64[1] k = {2}> {
        rows = Gather(table, ids)  p = Softmax(rows)  y, places = TopK(p, k) }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(TABLE, "table"))
    return model


def check(module, device):
    assert_same([module.run(INPUTS, device=device)["y"]], run_onnxruntime(lookup(), INPUTS))
    return module.report()["target"]


def test_the_best_variant_runs_and_weights_are_stored_once(tmp_path):
    targets = ["cpu:x86-64", *reversed(GPUS), "cpu:x86-64-v2"]
    heddle.compile(lookup(), target=targets, dims={"n": (1, 4)}).save(tmp_path / "first.heddle")
    heddle.load(tmp_path / "first.heddle").save(tmp_path / "m.heddle", strip=True)
    assert (tmp_path / "m.heddle").stat().st_size < 1.5 * TABLE.nbytes
    module = heddle.load(tmp_path / "m.heddle")
    assert module.report()["variants"] == targets
    assert check(module, "cpu") == "cpu:x86-64-v2"
    assert check(module, "emulator") == "rocm:gfx942"


def test_open_shapes_compile_only_for_the_variant_that_runs():
    module = heddle.compile(lookup(), target=["cpu:x86-64-v2", "cpu:x86-64", GPUS[0]])
    assert check(module, "cpu") == "cpu:x86-64-v2"


def test_the_commands_take_and_show_several_targets(affine_path, tmp_path, x):
    def run(*words):
        return subprocess.run(words, capture_output=True, text=True, check=False, cwd=tmp_path)

    assert (
        run("heddle", "compile", affine_path, "-o", "m.heddle", *(f"--target={t}" for t in GPUS)).returncode
        == 0
    )
    assert "variants nvptx:sm_80, rocm:gfx942\n" in run("heddle", "inspect", "m.heddle").stdout
    assert json.loads(run("heddle", "inspect", "m.heddle", "--json").stdout)["variants"] == GPUS
    np.save(tmp_path / "x.npy", x)
    refused = run("heddle-run", "m.heddle", "--input", "x=x.npy", "--device", "cpu")
    assert refused.returncode == 3
    assert all(text in refused.stderr for text in ["none of the module's variants", *GPUS])


@pytest.mark.parametrize(
    ("targets", "message"),
    [(["cpu", "cpu"], '"cpu" is given twice'), (["cpu", "tpu"], 'unknown target "tpu"')],
)
def test_wrong_lists_are_refused(targets, message):
    with pytest.raises(heddle.Error, match=message):
        heddle.compile(lookup(), target=targets)
