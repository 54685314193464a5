"""Kernels written by hand in the loop IR: parse them, differentiate them, and run them on any target.

square = heddle.kernel.parse(
    "func square<n>(x: f32[n]) -> (y: f32[n]) { parallel for i in n { y[i] = x[i] * x[i] } }"
)
gradient = heddle.kernel.build(heddle.kernel.vjp(square))
gradient(x=x, y_cotangent=np.ones_like(x))["x_grad"]
"""

from collections.abc import Iterable, Mapping
from typing import Any

from numpy.typing import NDArray

from heddle._arguments import as_integer, as_list, as_named, as_text, wrong_type
from heddle._arrays import to_numpy
from heddle._native import kernel as _native
from heddle._runtime import ValueInfo, _describe, _run_options, _view_inputs

__all__ = ["BuiltKernel", "Kernel", "build", "jvp", "parse", "vjp"]


class Kernel:
    """A function of the loop IR. `str` gives the text that `parse` reads."""

    def __init__(self, native: _native.Kernel) -> None:
        self._native = native

    @property
    def inputs(self) -> list[ValueInfo]:
        return [_describe(value) for value in self._native.inputs()]

    @property
    def outputs(self) -> list[ValueInfo]:
        return [_describe(value) for value in self._native.outputs()]

    def __str__(self) -> str:
        return self._native.to_text()


class BuiltKernel:
    """A kernel that can run, from `build`. Any thread may call it."""

    def __init__(self, native: _native.BuiltKernel, output_names: list[str], device: str) -> None:
        self._native = native
        self._output_names = output_names
        self._device = device

    def __call__(
        self, inputs: Mapping[str, object] | None = None, /, **more: object
    ) -> dict[str, NDArray[Any]]:
        """Takes arrays by name, in a dict or as keywords, and returns new arrays by name."""
        return self.run(as_named("inputs", inputs) | more)

    def run(
        self, inputs: Mapping[str, object], device: str | None = None, threads: int | None = None
    ) -> dict[str, NDArray[Any]]:
        """The same, with the options of `Module.run`. The device defaults to the one given to `build`."""
        options = _run_options(self._device if device is None else device, threads)
        results = self._native.run(_view_inputs(inputs), options)
        return {name: to_numpy(results[name]) for name in self._output_names}

    def source(self, kind: str) -> str:
        """The code that was built or run last, at one stage: "tir", "source" or "asm"."""
        return self._native.source(as_text("kind", kind))


def _unwrap(kernel: object) -> _native.Kernel:
    if not isinstance(kernel, Kernel):
        raise wrong_type("kernel", "a kernel from heddle.kernel.parse", kernel)
    return kernel._native


def _names(wrt: Iterable[str] | None) -> list[str] | None:
    return None if wrt is None else [as_text("each name in wrt", name) for name in as_list("wrt", wrt)]


def parse(text: str) -> Kernel:
    """Reads one function. An error gives its line and column."""
    return Kernel(_native.parse(as_text("text", text).encode(errors="backslashreplace")))


def vjp(kernel: Kernel, wrt: Iterable[str] | None = None) -> Kernel:
    """Reverse mode, with respect to the named inputs or else all the float ones.

    Adds an input `<name>_cotangent` for each float output, and an output `<name>_grad` for each of `wrt`.
    """
    return Kernel(_native.vjp(_unwrap(kernel), _names(wrt)))


def jvp(kernel: Kernel, wrt: Iterable[str] | None = None) -> Kernel:
    """Forward mode, with respect to the named inputs or else all the float ones.

    Adds an input `<name>_tangent` for each of `wrt`, and an output `<name>_tangent` for each float output.
    """
    return Kernel(_native.jvp(_unwrap(kernel), _names(wrt)))


def build(
    kernel: Kernel, target: str = "cpu", *, device: str = "auto", dims: Mapping[str, int] | None = None
) -> BuiltKernel:
    """Compiles for any target of `heddle.compile`, once for each set of sizes that it is run with.

    `dims` gives sizes of symbolic extents. Those left out follow from the inputs' shapes.
    """
    sizes = {name: as_integer(f'dimension "{name}"', size) for name, size in as_named("dims", dims).items()}
    native = _native.build(_unwrap(kernel), as_text("target", target), sizes)
    return BuiltKernel(native, [output.name for output in kernel.outputs], as_text("device", device))
