"""Heddle's definition of an operator, exported to Halide. The variant is the autoscheduler."""

import ctypes
import hashlib
import os
import shutil
import subprocess
from ctypes import c_int32, c_uint8, c_uint16, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import heddle
from kernel_cases import KERNELS
from rivals import Case, Loaded, RefusalError, Settings, aligned

TOOL = "heddle-halide"
SEARCH_SECONDS = 60


class Buffer(ctypes.Structure):
    """halide_buffer_t, for an array of float32."""

    _fields_ = (
        ("device", c_uint64),
        ("device_interface", c_void_p),
        ("host", c_void_p),
        ("flags", c_uint64),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("rank", c_int32),
        ("axes", ctypes.POINTER(c_int32)),
        ("padding", c_void_p),
    )

    def __init__(self, array: NDArray[Any]) -> None:
        axes = reversed(list(zip(array.shape, array.strides, strict=True)))
        numbers = [number for extent, stride in axes for number in (0, extent, stride // array.itemsize, 0)]
        super().__init__(host=array.ctypes.data, code=2, bits=32, lanes=1, rank=array.ndim)
        self.axes = (c_int32 * len(numbers))(*numbers)
        self.array = array


def version() -> str:
    if shutil.which(TOOL) is None:
        raise RefusalError(f"{TOOL} was not built: install libhalide14-0-dev")
    return subprocess.check_output([TOOL, "--halide-target"], text=True).strip()


def compiled(case: Case, settings: Settings) -> Path:
    kernel = KERNELS[case.name]
    definition = heddle.compile(kernel.bare_model(), optimize=False).source("tir")
    options = ["--fast-math", f"--autoscheduler={settings.variant}", f"--threads={settings.threads}"]
    search = {}
    if kernel.op == "Conv":
        search = {"HL_BEAM_SIZE": "1"}  # Adams2019's usual beam takes over five minutes for each.
        image_order, weight_order = (",".join(map(str, kernel.order_of(name))) for name in "xw")
        options += [f"--order={image_order}", f"--order=in1={weight_order}"]
    request = repr((definition, options, *search.items(), version()))
    stem = settings.folder / hashlib.sha256(request.encode()).hexdigest()[:16]
    source, code, partial, library = (
        stem.with_suffix(suffix) for suffix in (".tir", ".o", ".partial", ".so")
    )
    if not library.exists():
        source.write_text(definition)
        command = [TOOL, str(source), "-o", str(code), "--name=kernel", *options]
        try:
            subprocess.run(command, env=os.environ | search, timeout=SEARCH_SECONDS, check=True)
        except subprocess.TimeoutExpired:
            raise RefusalError(f"the autoscheduler took over {SEARCH_SECONDS} s") from None
        except subprocess.CalledProcessError:
            raise RefusalError("the autoscheduler failed") from None
        subprocess.run(["cc", "-shared", "-o", partial, code, "-lm"], check=True)
        partial.replace(library)
    return library


def prepare(case: Case, settings: Settings) -> None:
    compiled(case, settings)


def load(case: Case, settings: Settings) -> Loaded:
    kernel, library = KERNELS[case.name], ctypes.CDLL(str(compiled(case, settings)))
    library.halide_set_num_threads(settings.threads)
    arrays = kernel.operands() | {"y": np.zeros(kernel.result_shape, np.float32)}
    buffers = [Buffer(aligned(array.transpose(kernel.order_of(name)))) for name, array in arrays.items()]
    pointers = [ctypes.byref(buffer) for buffer in buffers]
    return Loaded(lambda: library.kernel(*pointers), lambda: buffers[-1].array)
