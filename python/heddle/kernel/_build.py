"""Compiling kernels, and running them."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from heddle._arguments import as_integer, as_named, as_text
from heddle._arrays import to_numpy
from heddle._native import Error
from heddle._native import kernel as _native
from heddle._runtime import _run_options, _view_inputs
from heddle.kernel._kernel import Kernel, unwrap
from heddle.kernel._schedule import Schedule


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


def as_sizes(dims: Mapping[str, int] | None) -> dict[str, int]:
    return {name: as_integer(f'dimension "{name}"', size) for name, size in as_named("dims", dims).items()}


def build(
    kernel: Kernel | Schedule,
    target: str | None = None,
    *,
    device: str = "auto",
    dims: Mapping[str, int] | None = None,
) -> BuiltKernel:
    """Compiles a kernel, once for each set of sizes that it is run with.

    Args:
        kernel: A schedule, as it stands now; a definition, which gets the default schedule; or parsed loops.
        target: Any of `heddle.compile`, and "cpu" by default. A schedule has its own.
        device: Where calls run: "auto", "emulator", "cuda:1" and so on.
        dims: Sizes of symbolic extents. Those left out follow from the inputs' shapes.
    """
    if isinstance(kernel, Schedule):
        if target is not None:
            raise Error(
                f'the schedule is for "{kernel.target.name}"; give the target to Schedule, not to build'
            )
        function = kernel._native.kernel()
        native = _native.build_schedule(kernel._native, as_sizes(dims))
    else:
        function = unwrap(kernel)
        native = _native.build(
            function, "cpu" if target is None else as_text("target", target), as_sizes(dims)
        )
    return BuiltKernel(native, [output.name for output in function.outputs()], as_text("device", device))
