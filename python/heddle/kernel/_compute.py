"""Tensors, and definitions of them by their elements."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn, TypeAlias, overload

import numpy as np
from numpy.typing import DTypeLike

from heddle._arguments import as_integer, as_list, as_text, wrong_type
from heddle._arrays import NUMPY_DTYPES, as_dtype
from heddle._native import DimRange, Error
from heddle._native import kernel as _native
from heddle.kernel._expr import Expr, Value, as_element, as_expr, is_float
from heddle.kernel._kernel import Kernel

Extent: TypeAlias = int | Expr


def as_extent(native: _native.Expr) -> Extent:
    known = native.known_value()
    return Expr(native, True) if known is None else known


def _native_extent(extent: object) -> _native.Expr:
    return as_expr(
        extent if isinstance(extent, Expr) else as_integer("an extent that is not from dim", extent)
    )._native


class Tensor:
    """From `placeholder` or `compute`. `x[i, j]` is one element, and `x[()]` is that of a scalar."""

    def __init__(self, native: _native.Tensor) -> None:
        self._native = native

    @property
    def name(self) -> str:
        return self._native.name()

    @property
    def dtype(self) -> np.dtype[Any]:
        return NUMPY_DTYPES[self._native.dtype()]

    @property
    def shape(self) -> tuple[Extent, ...]:
        """An int for each extent that is known, and a formula for each that is symbolic."""
        return tuple(as_extent(extent) for extent in self._native.shape())

    @property
    def ndim(self) -> int:
        return len(self._native.shape())

    def __getitem__(self, key: Value | Sequence[Value]) -> Expr:
        indices = key if isinstance(key, tuple | list) else [key]
        return Expr(self._native.load([self._index(index) for index in indices]))

    def _index(self, value: object) -> _native.Expr:
        if isinstance(value, slice) or value is Ellipsis or value is None:
            raise Error(
                f"{self.name} takes one index for each axis, and no slice: a formula is for one element"
            )
        index = as_expr(value)
        if is_float(index) or index.dtype == bool:
            raise Error(
                f"index {index} of {self.name} is {index.dtype}, not an integer; divide with //, or cast"
            )
        return index.astype(np.int64)._native

    def _refuse_whole(self, *_: object) -> NoReturn:
        raise Error(
            f"{self.name} is a whole tensor; work on its elements, "
            f"as in compute(name, shape, lambda i: {self.name}[i] + 1)"
        )

    __add__ = __sub__ = __mul__ = __truediv__ = __matmul__ = __neg__ = __iter__ = _refuse_whole
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = _refuse_whole

    def __repr__(self) -> str:
        return f"{self.name}: {self.dtype}{list(self.shape)}"


def dim(name: str, least: int = 1, most: int = 2**31 - 1, typical: int | None = None) -> Expr:
    """A symbolic extent, whose size the inputs give at run time. Default schedules favour `typical`."""
    sizes = (as_integer(f"a size of {name}", size) for size in (least, most, typical or 0))
    return Expr(_native.dimension(as_text("name", name), DimRange(*sizes)), True)


def axis(name: str, extent: Extent) -> Expr:
    """An index from 0 up to `extent`, to reduce over. Its loop takes its name."""
    return Expr(_native.axis(as_text("name", name), _native_extent(extent)), True)


def placeholder(name: str, shape: Iterable[Extent], dtype: DTypeLike = np.float32) -> Tensor:
    """An input of a kernel."""
    extents = [_native_extent(extent) for extent in as_list("shape", shape)]
    return Tensor(_native.placeholder(as_text("name", name), as_dtype(dtype), extents))


def positional_names(function: Callable[..., object], count: int, stem: str) -> list[str]:
    """What the function calls its first arguments. Those that it has no usable name for are numbered."""
    kinds = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    names = [
        name for name, parameter in inspect.signature(function).parameters.items() if parameter.kind in kinds
    ]
    return [names[n] if n < len(names) and names[n].isascii() else f"{stem}{n}" for n in range(count)]


def make_indices(what: str, function: Callable[..., object], shape: Sequence[Extent]) -> list[Expr]:
    """An axis for each extent, named after the argument of `function` that takes it."""
    if not callable(function):
        raise wrong_type(what, "a function of indices", function)
    try:
        inspect.signature(function).bind(*shape)
    except TypeError:
        raise Error(f"{what} takes {inspect.signature(function)}, but needs {len(shape)} indices") from None
    return [axis(*pair) for pair in zip(positional_names(function, len(shape), "i"), shape, strict=True)]


@overload
def compute(name: str, shape: Iterable[Extent], element: Callable[..., Value]) -> Tensor: ...
@overload
def compute(
    name: str, shape: Iterable[Extent], element: Callable[..., tuple[Value, ...]]
) -> tuple[Tensor, ...]: ...
def compute(name: str, shape: Iterable[Extent], element: Callable[..., Any]) -> Tensor | tuple[Tensor, ...]:
    """A tensor whose element at each index is `element(i, j, ...)`, which is called once, with symbols.

    A tuple of values gives a tuple of tensors, named `name`, `name_1` and so on. In a schedule, the stage's
    block has this name, and its loops have the names of the function's arguments.
    """
    indices = make_indices(f"the formula of {as_text('name', name)}", element, as_list("shape", shape))
    given = element(*indices)
    values = [as_element(value)._native for value in (given if isinstance(given, tuple) else [given])]
    tensors = tuple(map(Tensor, _native.compute(name, [index._native for index in indices], values)))
    return tensors if isinstance(given, tuple) else tensors[0]


def _native_tensors(what: str, tensors: Tensor | Iterable[Tensor]) -> list[_native.Tensor]:
    listed = [tensors] if isinstance(tensors, Tensor) else as_list(what, tensors)
    for tensor in listed:
        if not isinstance(tensor, Tensor):
            raise wrong_type(f"each of the {what}", "a tensor from placeholder or compute", tensor)
    return [tensor._native for tensor in listed]


def define(name: str, inputs: Tensor | Iterable[Tensor], outputs: Tensor | Iterable[Tensor]) -> Kernel:
    """A kernel with one plain loop nest for each stage that the outputs need.

    An index that certainly leaves its tensor is an error now. One that might, fails the run if it does.
    """
    return Kernel(
        _native.define(
            as_text("name", name), _native_tensors("inputs", inputs), _native_tensors("outputs", outputs)
        )
    )
