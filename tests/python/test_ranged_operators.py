"""Each operator with a range for every axis of its inputs, and a name of its own for each.

By default one case in eight runs. HEDDLE_RANGED_CASES=all runs them all, and a number rotates the choice.
"""

import os
import re

import pytest

import heddle
from operator_cases import CASES
from oracle import assert_same

STRIDE = 8
GROWTH = 3
TARGET = os.environ.get("HEDDLE_RANGED_TARGET", "cpu")
# These need one size on some axis, such as that of the heads or of an index's coordinates.
NEED_A_SIZE = {
    *("Attention", "CausalConvWithState", "DFT", "GatherND", "LinearAttention", "Resize", "ScatterND"),
}


def sample():
    choice = os.environ.get("HEDDLE_RANGED_CASES", "0")
    stride, rotation = (1, 0) if choice == "all" else (STRIDE, int(choice))
    return [
        pytest.param(case, id=f"{case.op}-{number}")
        for number, case in enumerate(CASES)
        if (number + rotation) % stride == 0 and any(x.size > 1 for x in case.inputs.values())
    ]


def compile_for_ranges(case):
    """Fixes each dimension that a refusal names, until none is left."""
    model, sizes = case.model(), {}
    for value in model.graph.input:
        for axis, dim in enumerate(value.type.tensor_type.shape.dim):
            if dim.dim_value != 1:
                sizes[f"{value.name}_{axis}"] = dim.dim_value
                dim.dim_param = f"{value.name}_{axis}"
    dims = {name: (0, size + GROWTH) for name, size in sizes.items()}
    while True:
        try:
            return heddle.compile(model, dims=dims, target=TARGET)
        except heddle.Error as error:
            named = re.search(r"(x\d+_\d+).* must be known at compile time", str(error))
            if case.op not in NEED_A_SIZE or not named:
                raise
            dims[named[1]] = sizes[named[1]]


@pytest.mark.parametrize("case", sample())
def test_gives_the_right_answer_inside_its_ranges(case):
    outputs = compile_for_ranges(case).run(case.inputs, device="auto" if TARGET == "cpu" else "emulator")
    assert_same([outputs[name] for name in case.outputs], case.expected())
