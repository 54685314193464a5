"""ONNX's backend interface."""

import subprocess
import sys

import numpy as np
import onnx
import pytest

import heddle
from heddle import onnx_backend
from operator_cases import Case, real
from sample_models import AFFINE, parse


def test_inputs_and_outputs_go_by_position_or_name(x, y):
    prepared = onnx_backend.prepare(parse(AFFINE))
    for inputs in (x, [x], {"x": x}, [onnx.numpy_helper.from_array(x)]):
        outputs = prepared.run(inputs)
        np.testing.assert_array_equal(outputs[0], y)
        assert outputs["y"] is outputs[0]
    with pytest.raises(heddle.Error, match="takes 1 inputs, not 2"):
        prepared.run([x, x])


def test_results_follow_the_model_or_the_outputs_asked_for(tmp_path):
    model = parse("g (float[2] x) => (float[2] y, float[2] y) { inner = Neg(x)  y = Relu(inner) }")
    x = np.float32([1, -2])
    np.testing.assert_array_equal(onnx_backend.run_model(model, x), [[0, 2], [0, 2]])
    onnx.save(model, tmp_path / "m.onnx")
    for source in (model, tmp_path / "m.onnx"):
        np.testing.assert_array_equal(onnx_backend.run_model(source, x, outputs=["inner", "y"]), [-x, [0, 2]])


def test_a_node_runs_at_the_given_opset():
    node, x = onnx.helper.make_node("Softmax", ["x"], ["y"]), np.zeros((2, 3, 4), np.float32)
    assert onnx_backend.run_node(node, [x])[0].max() == pytest.approx(1 / 4)
    assert onnx_backend.run_node(node, [x], opset_version=11)[0].max() == pytest.approx(1 / 12)


def test_says_what_it_cannot_run():
    assert onnx_backend.is_compatible(Case("Relu", real(2)).model())
    assert not onnx_backend.is_compatible(Case("ImageDecoder", real(2)).model())
    assert onnx_backend.supports_device("CPU")
    assert not onnx_backend.supports_device("CUDA:99")
    with pytest.raises(heddle.Error, match="TPU"):
        onnx_backend.prepare(parse(AFFINE), "TPU")


def test_onnx_is_imported_only_with_the_backend():
    script = "import sys, heddle; assert 'onnx' not in sys.modules; heddle.onnx_backend.prepare"
    subprocess.run([sys.executable, "-c", script], check=True)
