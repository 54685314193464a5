"""A real model, exactly as someone else published it, against ONNX Runtime."""

import numpy as np
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download
from numpy.testing import assert_array_equal

import heddle

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def path():
    return hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


def sentences(lengths, padded_length):
    random = np.random.default_rng(0)
    shape = (len(lengths), padded_length)
    return {
        "input_ids": random.integers(30_000, size=shape),
        "token_type_ids": random.integers(2, size=shape),
        "attention_mask": (np.arange(padded_length) < np.c_[lengths]).astype(np.int64),
    }


def assert_each_sentence_matches(path, inputs, outputs):
    (expected,) = onnxruntime.InferenceSession(path).run(["last_hidden_state"], inputs)
    for actual, wanted in zip(outputs["last_hidden_state"], expected, strict=True):
        assert np.linalg.norm(actual - wanted) <= 1e-4 * np.linalg.norm(wanted)


def test_a_saved_module_matches_on_full_padded_and_fully_masked_rows(path, tmp_path):
    heddle.compile(path, dims={"batch_size": 3, "sequence_length": 128}).save(tmp_path / "m.heddle")
    module = heddle.load(tmp_path / "m.heddle")
    inputs = sentences([128, 77, 0], 128)
    outputs = module.run(inputs)
    assert_each_sentence_matches(path, inputs, outputs)
    for threads in (1, 3):
        assert_array_equal(
            module.run(inputs, threads=threads)["last_hidden_state"], outputs["last_hidden_state"]
        )


def test_open_shapes_match_at_odd_sizes(path):
    module = heddle.compile(path)
    for inputs in (sentences([1], 1), sentences([13, 5], 13)):
        assert_each_sentence_matches(path, inputs, module.run(inputs))


def test_f16_on_tensor_cores_keeps_each_embedding_in_few_launches(path):
    dims = {"batch_size": 1, "sequence_length": 21}
    module = heddle.compile(path, "nvptx:sm_80", dims=dims, precision="f16")
    names = [kernel["name"] for kernel in module.report()["kernels"]]
    layers = [place for place, name in enumerate(names) if "attention" in name]
    assert len(layers) == 6
    assert np.diff(layers).max() <= 8

    inputs = sentences([17], 21)
    actual = module.run(inputs, device="emulator")["last_hidden_state"]
    (expected,) = onnxruntime.InferenceSession(path).run(["last_hidden_state"], inputs)
    lengths = np.linalg.norm(actual, axis=-1) * np.linalg.norm(expected, axis=-1)
    assert ((actual * expected).sum(-1) / lengths).min() >= 0.999
