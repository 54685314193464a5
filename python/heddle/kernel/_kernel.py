"""Functions of the loop IR: reading them from text, and differentiating them."""

from collections.abc import Iterable

from heddle._arguments import as_list, as_text, wrong_type
from heddle._native import kernel as _native
from heddle._runtime import ValueInfo, _describe


class Kernel:
    """A function of the loop IR, from `define` or `parse`. `str` gives the text that `parse` reads."""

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


def unwrap(kernel: object) -> _native.Kernel:
    if not isinstance(kernel, Kernel):
        raise wrong_type("kernel", "a kernel from heddle.kernel.parse or define", kernel)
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
    return Kernel(_native.vjp(unwrap(kernel), _names(wrt)))


def jvp(kernel: Kernel, wrt: Iterable[str] | None = None) -> Kernel:
    """Forward mode, with respect to the named inputs or else all the float ones.

    Adds an input `<name>_tangent` for each of `wrt`, and an output `<name>_tangent` for each float output.
    """
    return Kernel(_native.jvp(unwrap(kernel), _names(wrt)))
