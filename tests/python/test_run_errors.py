"""Data and module files that could kill the process, and must not."""

import platform

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import heddle
from operator_cases import Case, Weight, real, weight
from sample_models import AFFINE, parse


@pytest.mark.parametrize("dtype", ["int8", "int32", "int64", "uint32"])
@pytest.mark.parametrize("known", ["neither", "divisor", "both"])
@pytest.mark.parametrize(("op", "attributes"), [("Div", {}), ("Mod", {}), ("Mod", {"fmod": 1})], ids=str)
def test_integer_division_never_traps(op, attributes, known, dtype):
    least = np.iinfo(dtype).min
    a = np.resize(np.array([least, 7, 0], dtype), 39)
    for divisor in (0, -1) if least < 0 else (0,):
        b = np.array(divisor, dtype)
        case = Case(
            op, Weight(a) if known == "both" else a, b if known == "neither" else Weight(b), **attributes
        )
        expected = -a if op == "Div" and divisor == -1 else np.zeros_like(a)
        assert_array_equal(heddle.compile(case.model()).run(case.inputs)["y0"], expected, strict=True)


@pytest.mark.parametrize("target", ["cpu", "nvptx:sm_90"])
@pytest.mark.parametrize(
    ("op", "indices", "others"),
    [
        ("Gather", (19,), ()),
        ("GatherElements", (2, 19), ()),
        ("GatherND", (19, 2), ()),
        ("ScatterElements", (2, 19), [weight(2, 19)]),
        ("ScatterND", (3, 1), [weight(3, 19)]),
    ],
)
def test_any_bad_index_is_an_error_that_leaves_the_module_usable(op, indices, others, target):
    case = Case(op, real(5, 19), np.zeros(indices, np.int64), *others)
    context = heddle.compile(case.model(), target).context("cpu" if target == "cpu" else "emulator")
    expected = context.run(case.inputs)["y0"]
    for index in (19, -20, 2**32, 2**63 - 1, -(2**63)):
        bad = np.zeros(indices, np.int64)
        bad.flat[-1] = index
        with pytest.raises(heddle.Error, match=f'{op} "node": index {index} is out of range'):
            context.run(case.inputs | {"x1": bad})
    assert_array_equal(context.run(case.inputs)["y0"], expected)


def test_a_damaged_module_is_refused_unless_only_padding_changed(tmp_path, x, y):
    path = tmp_path / "m.heddle"
    heddle.compile(parse(AFFINE)).save(path, strip=True)
    saved = path.read_bytes()
    for position in range(0, len(saved), 13):
        path.unlink()
        path.write_bytes(saved[:position] + bytes([saved[position] ^ 0x10]) + saved[position + 1 :])
        try:
            assert_array_equal(heddle.load(path).run({"x": x}, threads=1)["y"], y)
            assert saved[position] == 0
        except heddle.Error as error:
            assert str(path) in str(error)


def test_a_module_for_another_cpu_loads_but_says_why_it_cannot_run(tmp_path, x):
    name, architecture = (
        ("neoverse-n1", "aarch64") if platform.machine() == "x86_64" else ("znver3", "x86_64")
    )
    heddle.compile(parse(AFFINE), f"cpu:{name}").save(tmp_path / "m")
    module = heddle.load(tmp_path / "m")
    assert module.report()["target"] == f"cpu:{name}"
    with pytest.raises(heddle.Error, match=architecture):
        module.run({"x": x})
