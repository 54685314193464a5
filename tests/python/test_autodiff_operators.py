"""Each operator alone in float64, differentiated in both modes.

By default the CPU takes each operator's first case. Every target takes the hard ones and a sample.
HEDDLE_GPU_CASES=all runs every case on every target, and a number rotates the sample.
"""

import copy
import os

import numpy as np
import pytest
from onnx import TensorProto

import heddle
from derivatives import Derivatives, floats_of
from operator_cases import CASES, Case, Weight, real, weight, whole

GPU_TARGETS = ["cuda:sm_90", "nvptx:sm_90", "rocm:gfx942"]
# By default, the CPU and a GPU target take one case in this many.
CPU_STRIDE, GPU_STRIDE = 8, 60

# Many reads of one element, which a careless adjoint loses or turns into a race.
HARD_CASES = [
    Case("Gather", real(3, 19), whole(-3, 3, 5, 30)),
    Case("ScatterND", real(40, 9), whole(0, 3, 200, 1), real(200, 9), reduction="add"),
    Case("Conv", real(2, 4, 7, 6), weight(6, 2, 3, 3), weight(6), group=2, strides=[2, 2], pads=[1, 1, 1, 1]),
    Case("Mul", real(5, 1, 37), real(3, 1)),
]

# By operator, the float operands that are settings rather than data.
SETTINGS = {
    "Dropout": [1],
    "MelWeightMatrix": [3, 4],
    "Range": [0, 1, 2],
    "Resize": [1, 2],
    "Upsample": [1],
}
# Their results are integers, or pass through integers, or are narrower than float64.
NO_DERIVATIVE = {
    *(
        "ArgMax",
        "ArgMin",
        "BitCast",
        "CastLike",
        "Greater",
        "IsInf",
        "IsNaN",
        "Less",
        "Multinomial",
        "EyeLike",
    ),
    *("NonMaxSuppression", "NonZero", "Shape", "Size"),
    *("DynamicQuantizeLinear", "QLinearConv", "QLinearMatMul", "QuantizeLinear"),
}


def array_of(operand):
    return operand.array if isinstance(operand, Weight) else operand


def in_float64(case):
    """The case with its float data widened and moved off any tie, and those operands by name."""
    wide = copy.copy(case)
    wide.operands = list(case.operands)
    if case.op == "LayerNormalization":
        wide.attributes = {**case.attributes, "stash_type": TensorProto.DOUBLE}
    random = np.random.default_rng(0)
    data = {}
    for i, operand in enumerate(case.operands):
        array = array_of(operand)
        if array is None or array.dtype.kind != "f" or i in SETTINGS.get(case.op, []):
            continue
        data[f"x{i}"] = array = np.asarray(array + 1e-2 * random.random(array.shape), np.float64)
        wide.operands[i] = Weight(array) if isinstance(operand, Weight) else array
    return wide, data


def is_differentiable(case):
    data = in_float64(case)[1]
    is_tame = all(np.all(np.abs(array) < 1e3) for array in data.values())
    stays_float64 = case.attributes.get("to", TensorProto.DOUBLE) == TensorProto.DOUBLE
    return bool(data) and is_tame and stays_float64 and case.op not in NO_DERIVATIVE


def sample():
    choice = os.environ.get("HEDDLE_GPU_CASES", "0")
    seen = set()
    for number, case in enumerate([*filter(is_differentiable, CASES), *HARD_CASES]):
        for offset, target in enumerate(["cpu", *GPU_TARGETS]):
            stride = CPU_STRIDE if target == "cpu" else GPU_STRIDE
            is_sampled = choice == "all" or (number + offset * stride // 3 + int(choice)) % stride == 0
            if is_sampled or case in HARD_CASES or case.op not in seen:
                yield pytest.param(case, target, id=f"{case.op}-{number}-{target}")
            seen.add(case.op)


@pytest.mark.parametrize(("case", "target"), list(sample()))
def test_matches_finite_differences(case, target):
    case, data = in_float64(case)
    # The differences move the weights too, so they come from a twin that takes those as inputs.
    twin = copy.copy(case)
    twin.operands = [data.get(f"x{i}", operand) for i, operand in enumerate(case.operands)]
    function = heddle.compile(twin.model(), optimize=False).run
    outputs = function(twin.inputs)
    assert floats_of(outputs)

    model = case.model()
    for output in model.graph.output:
        if output.name in floats_of(outputs):
            output.type.tensor_type.elem_type = TensorProto.DOUBLE
    device = "auto" if target == "cpu" else "emulator"
    Derivatives(heddle.from_onnx(model), list(data), device, target=target).check(function, case.inputs, data)
