"""One oneDNN primitive, through its C API. It picks every layout that it may, and reorders are not timed."""

import ctypes
import functools
from ctypes import byref, c_float, c_int, c_int64, c_size_t, c_void_p
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernel_cases import EPSILON, KERNELS, Kernel
from rivals import Case, Loaded, RefusalError, Settings

# From dnnl_types.h, version 3.
CPU, IN_ORDER, F32, ANY_FORMAT, INFERENCE = 1, 1, 3, 1, 96
BEST_CONVOLUTION, ACCURATE_SOFTMAX, SCALE_AND_SHIFT, QUERY_ARGUMENT = 3, 0x30000, 6, 255
SOURCE, RESULT, WEIGHTS, BIAS, SCALE, SHIFT = 1, 17, 33, 41, 51, 52
ALLOCATE = c_void_p(-1)


class Argument(ctypes.Structure):
    _fields_ = (("role", c_int), ("memory", c_void_p))


@functools.cache
def library() -> ctypes.CDLL:
    try:
        dnnl = ctypes.CDLL("libdnnl.so.3")
    except OSError as error:
        raise RefusalError(f"{error}. Install micromamba, or put oneDNN 3 on LD_LIBRARY_PATH") from error
    dnnl.dnnl_version.restype = ctypes.POINTER(c_int)
    dnnl.dnnl_primitive_desc_query_md.restype = c_void_p
    return dnnl


def call(function: str, *arguments: Any) -> None:
    if status := getattr(library(), f"dnnl_{function}")(*arguments):
        raise RefusalError(f"dnnl_{function} gave status {status}")


def make(function: str, *arguments: Any) -> c_void_p:
    handle = c_void_p()
    call(function, byref(handle), *arguments)
    return handle


def integers(*values: int) -> Any:
    return (c_int64 * 12)(*values)


def layout_of(array: NDArray[Any]) -> c_void_p:
    strides = (stride // array.itemsize for stride in array.strides)
    return make(
        "memory_desc_create_with_strides", array.ndim, integers(*array.shape), F32, integers(*strides)
    )


def any_layout(array: NDArray[Any]) -> c_void_p:
    return make("memory_desc_create_with_tag", array.ndim, integers(*array.shape), F32, ANY_FORMAT)


class Primitive:
    def __init__(self, description: c_void_p, stream: c_void_p, memories: dict[int, c_void_p]) -> None:
        self._arguments = (Argument * len(memories))(*(Argument(*pair) for pair in memories.items()))
        self._handle, self._stream = make("primitive_create", description), stream

    def __call__(self) -> None:
        call("primitive_execute", self._handle, self._stream, len(self._arguments), self._arguments)
        call("stream_wait", self._stream)


def describe(kernel: Kernel, engine: c_void_p, arrays: dict[int, NDArray[Any]]) -> c_void_p:
    source, result = layout_of(arrays[SOURCE]), layout_of(arrays[RESULT])
    if kernel.op == "Softmax":
        return make(
            "softmax_forward_primitive_desc_create",
            engine,
            INFERENCE,
            ACCURATE_SOFTMAX,
            source,
            result,
            1,
            None,
        )
    if kernel.op == "LayerNormalization":
        options = (None, c_float(EPSILON), SCALE_AND_SHIFT, None)
        return make(
            "layer_normalization_forward_primitive_desc_create", engine, INFERENCE, source, result, *options
        )
    if kernel.op == "MatMul":
        weights = any_layout(arrays[WEIGHTS]) if kernel.has_weights else layout_of(arrays[WEIGHTS])
        return make("matmul_primitive_desc_create", engine, source, weights, None, result, None)
    layouts = (any_layout(arrays[role]) for role in (SOURCE, WEIGHTS, BIAS, RESULT))
    pads = integers(kernel.pad, kernel.pad)
    window = (integers(kernel.stride, kernel.stride), integers(0, 0), pads, pads, None)
    return make(
        "convolution_forward_primitive_desc_create", engine, INFERENCE, BEST_CONVOLUTION, *layouts, *window
    )


def version() -> str:
    return ".".join(map(str, library().dnnl_version()[:3]))


def load(case: Case, settings: Settings) -> Loaded:
    kernel = KERNELS[case.name]
    roles = (SOURCE, SCALE, SHIFT) if kernel.op == "LayerNormalization" else (SOURCE, WEIGHTS, BIAS)
    arrays = dict(zip(roles, kernel.operands().values(), strict=False))
    result = arrays[RESULT] = np.zeros(kernel.result_shape, np.float32)
    if kernel.groups > 1:
        arrays[WEIGHTS] = arrays[WEIGHTS].reshape(kernel.groups, -1, *arrays[WEIGHTS].shape[1:])

    engine = make("engine_create", CPU, c_size_t(0))
    stream = make("stream_create", engine, IN_ORDER)
    description = describe(kernel, engine, arrays)
    memories, reorders = {}, {}
    for role, array in arrays.items():
        chosen = c_void_p(library().dnnl_primitive_desc_query_md(description, QUERY_ARGUMENT, role))
        memories[role] = make("memory_create", chosen, engine, ALLOCATE)
        plain = make("memory_create", layout_of(array), engine, c_void_p(array.ctypes.data))
        ends = [(layout_of(array), plain), (chosen, memories[role])]
        (source_layout, source), (target_layout, target) = reversed(ends) if role == RESULT else ends
        reorder = make("reorder_primitive_desc_create", source_layout, engine, target_layout, engine, None)
        reorders[role] = Primitive(reorder, stream, {SOURCE: source, RESULT: target})
    for role in arrays.keys() - {RESULT}:
        reorders[role]()

    def fetch() -> NDArray[Any]:
        reorders[RESULT]()
        return result.transpose(kernel.order_of("y"))

    return Loaded(Primitive(description, stream, memories), fetch)
