"""Compiling, running, saving and describing a model whose shapes are fixed."""

import gc
import multiprocessing
import re

import ml_dtypes
import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

import heddle
from sample_models import AFFINE, LOOKUP, W, parse


@pytest.fixture(scope="module")
def module():
    return heddle.compile(parse(AFFINE))


@pytest.mark.parametrize("form", [str, lambda path: path, onnx.load, heddle.from_onnx])
def test_compiles_a_path_a_proto_or_a_graph(form, affine_path, x, y):
    assert_array_equal(heddle.compile(form(affine_path)).run({"x": x})["y"], y, strict=True)


def test_a_graph_prints_in_the_models_names_and_compiles_twice(x, y):
    graph = heddle.from_onnx(parse(AFFINE))
    for optimize in (True, False):
        assert_array_equal(heddle.compile(graph, optimize=optimize).run({"x": x})["y"], y)
    assert "shifted" in str(graph)


def test_describes_inputs_and_outputs(module):
    assert module.inputs == [heddle.ValueInfo("x", np.dtype(np.float32), (2, 3))]
    assert module.outputs == [heddle.ValueInfo("y", np.dtype(np.float32), (2, 2))]


def test_any_named_value_can_be_an_output(x, y):
    outputs = heddle.compile(parse(AFFINE), outputs=["y", "product"]).run({"x": x})
    assert list(outputs) == ["y", "product"]
    assert_array_equal(outputs["product"], x @ W)
    assert_array_equal(outputs["y"], y)


def test_report_covers_every_node(module):
    report = module.report()
    assert {node for kernel in report["kernels"] for node in kernel["nodes"]} == {"project", "shift", "clamp"}
    assert all(
        kernel.keys() == {"name", "nodes", "modules", "flops", "bytes", "schedule"}
        for kernel in report["kernels"]
    )
    assert report["memory"]["arena_bytes"] >= report["memory"]["lower_bound_bytes"]
    assert report["collectives"] == []


def test_dumps_each_step(tmp_path):
    heddle.compile(parse(AFFINE), dump_dir=tmp_path / "steps")
    assert len(list((tmp_path / "steps").iterdir())) > 1


def test_a_saved_module_is_the_same_module(module, tmp_path, x, y):
    module.save(tmp_path / "m.heddle")
    loaded = heddle.load(tmp_path / "m.heddle")
    assert_array_equal(loaded.run({"x": x})["y"], y)
    assert loaded.report() == module.report()
    for kind in ("relay", "tir", "source", "asm"):
        assert loaded.source(kind) == module.source(kind) != ""


def test_compiling_twice_gives_the_same_file(module, tmp_path):
    module.save(tmp_path / "first")
    heddle.compile(parse(AFFINE)).save(tmp_path / "second")
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


LAYOUTS = {
    "column-major": np.asfortranarray,
    "strided": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "reversed": lambda x: x[::-1].copy()[::-1],
    "big-endian": lambda x: x.astype(">f4"),
    "read-only": lambda x: np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape),
    "misaligned": lambda x: np.frombuffer(b"." + x.tobytes(), x.dtype, offset=1).reshape(x.shape),
    "dlpack": OnlyDLPack,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_accepts_any_layout(module, layout, x, y):
    assert_array_equal(module.run({"x": LAYOUTS[layout](x)})["y"], y)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("bool", bool),
        ("int8", np.int8),
        ("uint64", np.uint64),
        ("float16", np.float16),
        ("bfloat16", ml_dtypes.bfloat16),
    ],
)
@pytest.mark.parametrize("shape", [(), (0,), (3,)])
def test_arrays_keep_their_type_and_shape(name, dtype, shape):
    declared = f"{name}{list(shape) or ''}"
    module = heddle.compile(parse(f"copy ({declared} a) => ({declared} b) {{ b = Identity(a) }}"))
    assert_array_equal(module.run({"a": np.ones(shape, dtype)})["b"], np.ones(shape, dtype), strict=True)


def test_outputs_outlive_later_runs_and_the_module(x, y):
    module = heddle.compile(parse(AFFINE))
    first = module.run({"x": x})["y"]
    module.run({"x": x + 50})
    del module
    gc.collect()
    assert_array_equal(first, y)


def test_a_context_writes_into_the_callers_array(module, x, y):
    context = module.context(threads=1)
    mine = np.zeros((2, 2), np.float32)
    assert context.run({"x": x}, outputs={"y": mine})["y"] is mine
    assert_array_equal(mine, y)
    assert_array_equal(context.run({"x": x})["y"], y)
    with pytest.raises(heddle.Error, match='output "y" must be contiguous and writable'):
        context.run({"x": x}, outputs={"y": mine.T})


def test_runs_and_compiles_in_a_forked_child(module, x, y):
    def check():
        assert_array_equal(module.run({"x": x}, threads=2)["y"], y)
        assert_array_equal(heddle.compile(parse(AFFINE)).run({"x": x})["y"], y)

    check()
    child = multiprocessing.get_context("fork").Process(target=check, daemon=True)
    child.start()
    child.join(timeout=120)
    assert child.exitcode == 0


def test_a_bad_index_names_its_node():
    module = heddle.compile(parse(LOOKUP))
    with pytest.raises(heddle.Error, match='Gather "embed": index 3 is out of range for an axis of size 3'):
        module.run({"ids": np.int64([0, 1, 2, 3])})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda module, x: module.run({}), 'input "x" (f32[2, 3]) is missing'),
        (lambda module, x: module.run({"x": x, "z": x}), 'there is no input "z"'),
        (lambda module, x: module.run({"x": x.T}), 'input "x" must be f32[2, 3], not f32[3, 2]'),
        (lambda module, x: module.run({"x": x.astype(float)}), 'input "x" must be f32[2, 3], not f64[2, 3]'),
        (
            lambda module, x: module.run({"x": x.astype(complex)}),
            'input "x" has the unsupported element type',
        ),
        (lambda module, x: module.run({"x": x.tolist()}), 'input "x" must be a NumPy array'),
        (lambda module, x: module.run([x]), "inputs must be a dict"),
        (lambda module, x: module.run({"x": x}, threads=0), "threads must be from 1"),
        (lambda module, x: module.run({"x": x}, threads=2**40), "threads is too large"),
        (lambda module, x: module.run({"x": x}, device="cuda"), 'there is no device "cuda"'),
        (lambda module, x: module.source("python"), 'there is no source of kind "python"'),
        (lambda module, x: module.save(3), "path must be a path"),
    ],
)
def test_a_wrong_use_of_a_module_says_what_is_wrong(module, x, call, message):
    with pytest.raises(heddle.Error, match=re.escape(message)):
        call(module, x)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "absent.onnx"}, "absent.onnx"),
        ({"model": "absent\udcff.onnx"}, "absent"),
        ({"model": 3}, "model must be a path or an onnx.ModelProto"),
        ({"target": "abacus"}, "abacus"),
        ({"target": []}, "give at least one"),
        ({"outputs": ["absent"]}, "absent"),
        ({"outputs": []}, "outputs is empty"),
        ({"outputs": ["y", "y"]}, 'outputs names "y" twice'),
        ({"outputs": "y"}, "outputs must be a list"),
    ],
)
def test_a_wrong_compile_says_what_is_wrong(options, message):
    with pytest.raises(heddle.Error, match=re.escape(message)):
        heddle.compile(**{"model": parse(AFFINE)} | options)
