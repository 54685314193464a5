"""Compiled modules, and running them."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from heddle import _native
from heddle._arguments import Path, as_integer, as_named, as_path, as_text
from heddle._arrays import NUMPY_DTYPES, to_numpy, view_input, view_output
from heddle._devices import DeviceArray, as_stream, note_writer, view_on_device


@dataclass(frozen=True)
class ValueInfo:
    """An input or output. An open dimension is its name or None, and a shape of open rank is None."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str | None, ...] | None
    ranges: dict[str, tuple[int, int]] = field(default_factory=dict, hash=False)
    """The least and greatest size of each named dimension that was compiled for a range."""


@dataclass(frozen=True)
class DeviceInfo:
    """A device and the target that suits it, or a kind of device and what is missing for it."""

    name: str
    is_available: bool
    target: str
    description: str


def devices() -> list[DeviceInfo]:
    """What `heddle devices` prints."""
    return [DeviceInfo(d.name, d.is_available, d.target, d.description) for d in _native.devices()]


def _describe(value: _native.ValueInfo) -> ValueInfo:
    shape = None if value.shape is None else tuple(None if dim == "" else dim for dim in value.shape)
    return ValueInfo(
        value.name,
        NUMPY_DTYPES[value.dtype],
        shape,
        {name: (r.min, r.max) for name, r in value.ranges.items()},
    )


def _run_options(device: str, threads: int | None) -> _native.RunOptions:
    count = None if threads is None else as_integer("threads", threads, bits=32)
    return _native.RunOptions(as_text("device", device), count)


def _view_inputs(inputs: Mapping[str, object], stream: int | None = None) -> dict[str, _native.Array]:
    return {
        name: view_on_device(f'input "{name}"', value, stream) or view_input(name, value)
        for name, value in as_named("inputs", inputs).items()
    }


class Context:
    """An arena, state, and threads or a GPU stream, for one module. Callers that share one take turns."""

    def __init__(self, native: _native.Context, output_names: list[str]) -> None:
        self._native = native
        self._output_names = output_names

    def run(
        self, inputs: Mapping[str, object], outputs: Mapping[str, object] | None = None, stream: object = None
    ) -> dict[str, Any]:
        """Returns every output by name. Those given in `outputs` are written in place.

        An input that is state may be given, to replace what the context holds. Inputs and given outputs may
        be DLPack tensors on the context's device, and then stay there.

        With `stream`, a CUDA or HIP stream or its handle, the run is in order with that stream's work.
        If every array is on the device and the model checks no index, the work may only be queued on return.
        """
        given = as_named("outputs", outputs)
        handle = as_stream(stream)
        views = {
            name: view_on_device(f'output "{name}"', value, handle) or view_output(name, value)
            for name, value in given.items()
        }
        if handle is None:
            results = self._native.run(_view_inputs(inputs), views)
        else:
            results = self._native.run_in_stream(_view_inputs(inputs, handle), views, handle)
            for output in given.values():
                note_writer(output, self._native, handle)
        return {
            name: given[name] if name in given else to_numpy(results[name]) for name in self._output_names
        }

    def wait(self) -> None:
        """Waits for what runs with a `stream` left queued, and raises if any of it failed."""
        self._native.wait()

    @property
    def device(self) -> str:
        """Where it runs: "cpu", "cuda:0", "rocm:1" or "emulator"."""
        return self._native.device()

    def to_device(self, array: object) -> DeviceArray:
        """A copy on the context's device, for an input or an output. It may outlive the context."""
        return DeviceArray(self._native.to_device(_view_inputs({"array": array})["array"]))

    def to_host(self, array: object) -> NDArray[Any]:
        """A copy of any DLPack tensor that is on the context's device."""
        return to_numpy(self._native.to_host(_view_inputs({"array": array})["array"]))

    def state(self) -> dict[str, NDArray[Any]]:
        """A copy of the state by input name. It is empty until the first run."""
        return {name: to_numpy(array) for name, array in self._native.state().items()}

    def reset(self) -> None:
        """Returns the state to how it started."""
        self._native.reset()


class Module:
    """A compiled model, from `compile` or `load`. Any thread may call any method."""

    def __init__(self, native: _native.Module) -> None:
        self._native = native
        self._output_names = [output.name for output in native.outputs()]

    @property
    def inputs(self) -> list[ValueInfo]:
        return [_describe(value) for value in self._native.inputs()]

    @property
    def outputs(self) -> list[ValueInfo]:
        return [_describe(value) for value in self._native.outputs()]

    @property
    def state(self) -> list[ValueInfo]:
        """The inputs that a context feeds by itself."""
        return [_describe(value) for value in self._native.state()]

    @property
    def rank(self) -> int:
        """Which of a sharded module's ranks this process is. For any other module, 0."""
        return self._native.rank()

    def run(
        self, inputs: Mapping[str, object], device: str = "auto", threads: int | None = None
    ) -> dict[str, NDArray[Any]]:
        """Returns new arrays by output name. By default there is a thread for each available CPU.

        State starts afresh each time, and the outputs that would feed it are returned too.
        """
        results = self._native.run(_view_inputs(inputs), _run_options(device, threads))
        return {name: to_numpy(results[name]) for name in dict.fromkeys([*self._output_names, *results])}

    def context(self, device: str = "auto", threads: int | None = None) -> Context:
        """A new arena and threads, over the module's weights."""
        return Context(self._native.context(_run_options(device, threads)), self._output_names)

    def save(self, path: Path, *, strip: bool = False) -> None:
        """Writes the whole file or nothing. `strip` leaves out what `source` returns."""
        self._native.save(as_path("path", path), bool(strip))

    def report(self) -> dict[str, Any]:
        """The kernels and the memory plan, as `heddle inspect --json` prints them."""
        report: dict[str, Any] = json.loads(self._native.report_json())
        return report

    def source(self, kind: str) -> str:
        """The program as text at one stage: "relay", "tir", "source" or "asm"."""
        return self._native.source(as_text("kind", kind)).decode(errors="backslashreplace")


def load(path: Path) -> Module:
    """Opens a saved module. It holds native code, so trust it no more than you would a shared library."""
    return Module(_native.load(as_path("path", path)))
