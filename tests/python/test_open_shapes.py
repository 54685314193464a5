"""`shapes`, `dims`, and modules that compile when they are run."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import heddle
from sample_models import AFFINE, OPEN_AFFINE, OPEN_SUM, W, affine_answer, parse


def batch_of(size):
    return np.arange(size * 3, dtype=np.float32).reshape(size, 3)


@pytest.mark.parametrize(
    "options",
    [
        {"dims": {"rows": 2, "columns": 5}},
        {"shapes": {"a": (2, 5)}},
        {"shapes": {"a": ("n", 5)}, "dims": {"n": 2}},
        {"shapes": {"b": (np.int64(2), "columns")}, "dims": {"columns": 5}},
    ],
)
def test_sizes_carry_over_to_dimensions_of_the_same_name(options, tmp_path):
    heddle.compile(parse(OPEN_SUM), **options).save(tmp_path / "m.heddle")
    module = heddle.load(tmp_path / "m.heddle")
    assert [value.shape for value in module.inputs + module.outputs] == [(2, 5)] * 3


@pytest.mark.parametrize(
    ("graph", "options", "message"),
    [
        (OPEN_SUM, {"shapes": {"z": (1,)}}, '"z", which is not an input; the inputs are "a", "b"'),
        (OPEN_SUM, {"dims": {"z": 1}}, 'no input has a dimension named "z": "a" is f32[rows, columns];'),
        (OPEN_SUM, {"shapes": {"a": (1,)}}, "is f32[rows, columns] in the model, and cannot be f32[1]"),
        (OPEN_SUM, {"shapes": {"a": (1, 2), "b": (3, 2)}}, 'cannot be f32[3, 2]: "rows" is already 1'),
        (OPEN_SUM, {"shapes": {"a": (1, 2)}, "dims": {"rows": 4}}, '"rows" is already 1'),
        (OPEN_SUM, {"dims": {"rows": -1}}, "never negative"),
        (OPEN_SUM, {"shapes": {"a": (1.5, 2)}}, 'a size in the shape of "a" must be an integer'),
        (AFFINE, {"shapes": {"x": (4, 3)}}, 'input "x" is f32[2, 3] in the model, and cannot be f32[4, 3]'),
    ],
)
def test_wrong_shapes_and_dims_are_refused(graph, options, message):
    with pytest.raises(heddle.Error, match=re.escape(message)):
        heddle.compile(parse(graph), **options)


def test_an_open_module_takes_any_size_from_any_thread():
    module = heddle.compile(parse(OPEN_AFFINE))
    assert (module.inputs[0].shape, module.outputs[0].shape) == (("batch", 3), ("batch", 2))
    inputs = [batch_of(size) for size in (1, 40, 7) * 4]
    with ThreadPoolExecutor(4) as pool:
        for x, outputs in zip(inputs, pool.map(lambda x: module.run({"x": x}), inputs), strict=True):
            assert_array_equal(outputs["y"], affine_answer(x))


def test_an_open_module_keeps_what_it_built(tmp_path):
    dumps = tmp_path / "dumps"
    context = heddle.compile(parse(OPEN_AFFINE), dump_dir=dumps).context()
    context.run({"x": batch_of(1)})
    context.run({"x": batch_of(2)})
    dumps.rename(tmp_path / "earlier")
    assert_array_equal(context.run({"x": batch_of(1)})["y"], affine_answer(batch_of(1)))
    assert not dumps.exists()


def test_an_open_module_returns_inner_values():
    module = heddle.compile(parse(OPEN_AFFINE), outputs=["product"])
    assert module.outputs == [heddle.ValueInfo("product", np.dtype(np.float32), (None, None))]
    assert_array_equal(module.run({"x": batch_of(4)})["product"], batch_of(4) @ W)


def test_an_open_module_reports_only_once_it_has_run():
    module = heddle.compile(parse(OPEN_AFFINE))
    with pytest.raises(heddle.Error, match=r'not compiled until it runs.*"batch"'):
        module.report()
    module.run({"x": batch_of(1)})
    assert module.report()["kernels"]


def test_an_open_module_still_checks_its_inputs():
    module = heddle.compile(parse(OPEN_SUM), dims={"columns": 3})
    with pytest.raises(heddle.Error, match='dimension "rows" is 1 in input "a" but 2 in input "b"'):
        module.run({"a": batch_of(1), "b": batch_of(2)})
    with pytest.raises(heddle.Error, match=re.escape('input "a" must be f32[rows, 3], not f32[3, 1]')):
        module.run({"a": batch_of(1).T, "b": batch_of(3)})


def test_an_open_module_refuses_an_unknown_target_at_once():
    with pytest.raises(heddle.Error, match="abacus"):
        heddle.compile(parse(OPEN_AFFINE), target="cpu:abacus")


def test_a_shape_may_depend_on_an_inputs_contents(tmp_path):
    module = heddle.compile(parse("g (float[4, 3] x, int64[2] to) => (float[?, ?] y) { y = Reshape(x, to) }"))
    for shape in ([2, 6], [12, 1], [2, 6]):
        outputs = module.run({"x": batch_of(4), "to": np.int64(shape)})
        assert_array_equal(outputs["y"], batch_of(4).reshape(shape), strict=True)
    with pytest.raises(heddle.Error, match='make "to" constant'):
        module.save(tmp_path / "m.heddle")


def test_saving_an_open_module_names_what_to_give(tmp_path):
    module = heddle.compile(parse("g (float[n, 3] a, float[?] b) => (float[n, 3] c) { c = Add(a, b) }"))
    with pytest.raises(
        heddle.Error, match=r'give sizes for "n" with dims.*"a" is f32.n, 3.*give shapes for "b" with shapes'
    ):
        module.save(tmp_path / "m.heddle")
    assert not list(tmp_path.iterdir())
