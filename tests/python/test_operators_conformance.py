"""The node tests of the installed `onnx` package. Each must give the right answer or a listed refusal.

All run on the CPU, and a sample in the emulator for each GPU back end. HEDDLE_GPU_CASES=all runs every one
there too, and a number rotates the sample.
"""

import os
import unittest
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.backend.test import BackendTest
from onnx.backend.test.loader import load_model_tests

import heddle
from heddle import onnx_backend
from oracle import assert_same, run_onnxruntime


def read_list(name):
    lines = (Path(__file__).parent / "conformance" / name).read_text().splitlines()
    return {line for line in lines if line and not line.startswith("#")}


REFUSED = read_list("refused.txt")
DISPUTED = read_list("disputed.txt")
ROUNDED = read_list("rounded.txt")
# Lower this when a name leaves the lists, and never raise it.
MOST_LISTED = 16
PLAIN_TYPES = {"bool", "bfloat16", "float16", "float32", "float64"}
PLAIN_TYPES |= {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
GPU_TARGETS = ["cuda:sm_90", "nvptx:sm_90", "rocm:gfx942"]
# By default a GPU target takes one case in this many.
STRIDE = 50


def as_array(value):
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic) else value


def is_plain(value):
    return isinstance(value, np.ndarray) and value.dtype.name in PLAIN_TYPES


def cases_on_plain_tensors():
    """The cases in the default domain whose inputs and outputs are all tensors of types that Heddle has."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The generators overflow and divide by zero on purpose.
        cases = load_model_tests(kind="node")
    for case in cases:
        if case.name.startswith("test_bernoulli"):
            continue  # Their stored draws come from no seed.
        inputs, outputs = ([as_array(value) for value in values] for values in case.data_sets[0])
        if all(map(is_plain, inputs + outputs)) and all(node.domain == "" for node in case.model.graph.node):
            named = dict(zip((value.name for value in case.model.graph.input), inputs, strict=True))
            yield case, named, outputs


CASES = list(cases_on_plain_tensors())


def cases_by_target():
    choice = os.environ.get("HEDDLE_GPU_CASES", "0")
    for number, (case, inputs, expected) in enumerate(CASES):
        for offset, target in enumerate(["cpu", *GPU_TARGETS]):
            if target == "cpu" or choice == "all" or (number + offset + int(choice)) % STRIDE == 0:
                yield pytest.param(case, inputs, expected, target, id=f"{case.name}-{target}")


def assert_within_own_tolerance(case, actual, expected):
    for got, wanted in zip(actual, expected, strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        # The same allowance for bfloat16 as in the package's own runner.
        rtol = max(case.rtol, 2**-6) if wanted.dtype.name == "bfloat16" else case.rtol
        if wanted.dtype.kind in "biu":
            np.testing.assert_array_equal(got, wanted)
        else:
            np.testing.assert_allclose(np.float64(got), np.float64(wanted), rtol=rtol, atol=case.atol)


def exact_answer(name, inputs):
    """In float64, for the cases in rounded.txt."""
    if name.startswith("test_dft_inverse"):
        signal = np.fft.ifft(np.float64(inputs["x"]) @ [1, 1j], axis=1)
        return np.stack([signal.real, signal.imag], axis=-1)
    queries, keys, values = map(np.float64, inputs.values())
    weights = np.tril(np.exp(queries @ keys.swapaxes(-1, -2) / np.sqrt(keys.shape[-1])))
    return weights / weights.sum(-1, keepdims=True) @ values


@pytest.mark.parametrize(("case", "inputs", "expected", "target"), list(cases_by_target()))
def test_is_right_or_refused(case, inputs, expected, target):
    def run():
        prepared = onnx_backend.prepare(case.model, target=target)
        return prepared.run(inputs, device="auto" if target == "cpu" else "emulator")

    if case.name in REFUSED:
        with pytest.raises(heddle.Error, match="supported"):
            run()
    elif case.name in DISPUTED:
        assert_same(run(), run_onnxruntime(case.model, inputs))
    elif case.name in ROUNDED:
        assert_within_own_tolerance(case, run(), [exact_answer(case.name, inputs).astype(expected[0].dtype)])
    else:
        assert_within_own_tolerance(case, run(), expected)


def test_the_lists_name_only_cases_that_exist_and_never_grow():
    listed = REFUSED | DISPUTED | ROUNDED
    assert listed <= {case.name for case, _, _ in CASES}
    assert len(listed) <= MOST_LISTED


def test_the_packages_own_runner_drives_the_backend():
    suite = BackendTest(onnx_backend).include("^test_top_k_(smallest|negative_axis)_cpu$").test_suite
    result = suite.run(unittest.TestResult())
    assert result.wasSuccessful(), result.errors + result.failures
    assert result.testsRun - len(result.skipped) == 2
