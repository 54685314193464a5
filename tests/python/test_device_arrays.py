"""Inputs and outputs that stay on a device, and plans that are replayed there."""

import ctypes
import gc

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import heddle
from oracle import assert_same, run_onnxruntime
from sample_models import LOOKUP, parse

TARGET = "nvptx:sm_80"
MODEL = parse(
    "g (float[n, 8] x) => (float[n, 8] y) { a = Softmax(x)  b = Softmax<axis = 0>(a)  y = Add(b, x) }"
)


class Foreign:
    """Another library's tensor: it offers only DLPack, and may change what the capsule says."""

    def __init__(self, array, device=None, strides=None, shape=None, byte_offset=0):
        self.array, self.streams = array, []
        self.device = device or array.__dlpack_device__()
        self.strides, self.shape, self.byte_offset = strides, shape, byte_offset

    def __dlpack_device__(self):
        return self.device

    def __dlpack__(self, *, stream=None):
        self.streams.append(stream)
        capsule = self.array.__dlpack__(stream=stream)
        pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
            ("PyCapsule_GetPointer", ctypes.pythonapi)
        )
        tensor = Tensor.from_address(pointer_in(capsule, b"dltensor"))
        tensor.device[:] = self.device
        tensor.byte_offset = self.byte_offset
        for field, values in ((tensor.strides, self.strides), (tensor.shape, self.shape)):
            for axis, value in enumerate(values or ()):
                field[axis] = value
        return capsule


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("rank", ctypes.c_int32),
        ("dtype", ctypes.c_uint32),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


@pytest.fixture(scope="module")
def module():
    return heddle.compile(MODEL, target=TARGET, dims={"n": (1, 9)})


@pytest.fixture
def context(module):
    return module.context(device="emulator")


def data(rows, seed=0):
    return np.random.default_rng(seed).standard_normal((rows, 8), dtype=np.float32)


def assert_answers(y, x):
    assert_same([y], run_onnxruntime(MODEL, {"x": x}))


def test_replays_follow_the_buffers_and_sizes_of_each_run(module, context):
    assert len(module.report()["kernels"]) > 1
    inputs = [data(rows, seed) for seed, rows in enumerate((5, 5, 9))]
    on_device = [context.to_device(x) for x in inputs]
    outputs = {rows: [context.to_device(np.zeros((rows, 8), np.float32)) for _ in "ab"] for rows in (5, 9)}
    for turn in range(18):
        x, y = inputs[turn % 3], outputs[len(inputs[turn % 3])][turn % 2]
        assert context.run({"x": on_device[turn % 3]}, {"y": y})["y"] is y
        assert_answers(context.to_host(y), x)
        assert_answers(context.run({"x": x * turn})["y"], x * turn)


def test_a_replay_reports_a_bad_index_and_keeps_the_state():
    model = parse("""g (int64[3] ids, float[3] total) => (float[3] y, float[3] next)
        <float[3] table = {10, 20, 30}> {
        [embed] rows = Gather(table, ids)  next = Add(total, rows)  y = Softmax(next) }""")
    context = heddle.compile(model, target=TARGET, state={"next": "total"}).context(device="emulator")
    for _ in range(4):
        context.run({"ids": np.array([0, 1, 2])})
    with pytest.raises(heddle.Error, match='Gather "embed": index 3 is out of range'):
        context.run({"ids": np.array([0, 3, 2])})
    context.run({"ids": np.array([2, 2, 2])})
    assert_array_equal(context.state()["total"], [70, 110, 150])


def test_another_library_is_told_which_stream_to_prepare(context):
    x, y = Foreign(context.to_device(data(4))), Foreign(context.to_device(data(4)))
    context.run({"x": x}, {"y": y})
    context.run({"x": x}, {"y": y}, stream=type("Stream", (), {"cuda_stream": 77})())
    assert x.streams == y.streams == [0, 77]
    assert_answers(context.to_host(y), data(4))


def test_a_stream_orders_the_runs_of_two_contexts(module, context):
    other = module.context(device="emulator")
    x, middle, y = (Foreign(context.to_device(data(4))) for _ in range(3))
    context.run({"x": x}, {"y": middle}, stream=0)
    other.run({"x": middle}, {"y": y}, stream=0)
    assert_answers(context.to_host(y), run_onnxruntime(MODEL, {"x": data(4)})[0])


def test_a_bad_index_is_reported_even_with_a_stream():
    context = heddle.compile(parse(LOOKUP), target=TARGET).context(device="emulator")
    ids, rows = context.to_device(np.array([0, 1, 2, 5])), context.to_device(np.zeros(4, np.float32))
    with pytest.raises(heddle.Error, match="index 5 is out of range"):
        context.run({"ids": ids}, {"rows": rows}, stream=0)


def test_views_need_not_be_aligned_for_vectors(context):
    x, y = context.to_device(data(5)), context.to_device(np.zeros((5, 8), np.float32))
    context.run(
        {"x": Foreign(x, shape=(4, 8), byte_offset=4)}, {"y": Foreign(y, shape=(4, 8), byte_offset=12)}
    )
    written = context.to_host(y).ravel()
    assert_answers(written[3:35].reshape(4, 8), data(5).ravel()[1:33].reshape(4, 8))
    assert not written[:3].any()
    assert not written[35:].any()


@pytest.mark.parametrize("length", [2, 6])
def test_state_may_be_given_on_the_device(length):
    model = parse("""g (float[1, 8] x, float[n, 8] past) => (float[1, 8] y, float[?, 8] present)
        <int64[1] rows = {0}> { present = Concat<axis = 0>(past, x)  y = ReduceSum(present, rows) }""")
    module = heddle.compile(model, target=TARGET, dims={"n": (0, 6)}, state={"present": "past"})
    context = module.context(device="emulator")
    y = context.run({"x": data(1), "past": context.to_device(data(length))})["y"]
    assert_same([y], [data(1) + data(length).sum(0)])


@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.uint32, np.float16, ml_dtypes.bfloat16, np.float64])
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 1, 3)])
def test_arrays_come_back_as_they_went(context, dtype, shape):
    array = np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(dtype)
    on_device = context.to_device(array)
    assert (on_device.shape, on_device.dtype, on_device.device) == (shape, array.dtype, "emulator")
    assert_array_equal(context.to_host(Foreign(on_device)), array, strict=True)


def test_the_same_calls_work_on_the_cpu():
    context = heddle.compile(MODEL, dims={"n": 4}).context()
    x, y = context.to_device(data(4)), context.to_device(data(4))
    context.run({"x": x}, {"y": y})
    with pytest.raises(heddle.Error, match="the CPU, which has no streams"):
        context.run({"x": x}, stream=0)
    del context
    gc.collect()
    assert_answers(np.from_dlpack(y), data(4))


def test_wrong_tensors_are_refused(context):
    x = context.to_device(data(8))
    elsewhere = heddle.compile(parse(LOOKUP), target=TARGET).context(device="emulator").to_device(data(8))
    on_a_card = Foreign(x, device=(2, 1))
    for inputs, outputs, message in [
        ({"x": on_a_card}, {}, 'input "x" is on "cuda:1", but the context runs on "emulator"'),
        ({"x": x}, {"y": Foreign(x, device=(10, 0))}, 'output "y" is on "rocm:0"'),
        ({"x": elsewhere}, {}, "in the emulator of another module"),
        ({"x": Foreign(x, strides=(1, 8))}, {}, r'input "x".* not contiguous.* strides \[1, 8\]'),
        ({"x": x}, {"y": x}, 'shares memory with input "x"'),
    ]:
        with pytest.raises(heddle.Error, match=message):
            context.run(inputs, outputs)
    assert on_a_card.streams == [1], "DLPack's name for CUDA's default stream"
    with pytest.raises(heddle.Error, match='is on "emulator", but the context runs on "cpu"'):
        heddle.compile(MODEL, dims={"n": 8}).run({"x": x})


def test_an_input_that_decides_a_shape_must_be_on_the_host():
    model = parse("g (float[n] x, int64[2] shape) => (float[?, ?] y) { y = Reshape(x, shape) }")
    context = heddle.compile(model, target=TARGET).context(device="emulator")
    x, shape = context.to_device(data(1).ravel()), np.array([2, 4])
    assert_array_equal(context.run({"x": x, "shape": shape})["y"], data(1).reshape(2, 4))
    with pytest.raises(heddle.Error, match='"shape" decides a shape, so it must be on the host'):
        context.run({"x": x, "shape": context.to_device(shape)})


def test_weights_for_inference_must_be_on_the_host():
    model = parse("g (float[2] x) => (float[2] y) <float[2] w = {1, 2}> { y = Mul(x, w) }")
    weight = heddle.compile(model, TARGET).context(device="emulator").to_device(np.float32([3, 4]))
    with pytest.raises(heddle.Error, match='weight "w" must be on the host, not emulator'):
        heddle.for_inference(model, {"w": weight})
