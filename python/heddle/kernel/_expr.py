"""Scalar formulas, and how Python's numbers and operators mix with them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from numbers import Integral, Real
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from heddle._arguments import wrong_type
from heddle._arrays import NUMPY_DTYPES, as_dtype
from heddle._native import DType, Error
from heddle._native import kernel as _native

HALVES = (DType.f16, DType.bf16)
FLOATS = (*HALVES, DType.f32, DType.f64)
LARGEST_FLOAT16 = 65504
NARROW_INTEGERS = (DType.i8, DType.u8, DType.i16, DType.u16, DType.u32)


def _operator(operation: str) -> Callable[[Expr, Value], Expr]:
    return lambda a, b: apply(operation, a, b)


def _mirrored(method: Callable[[Any, Any], Expr]) -> Callable[[Expr, Value], Expr]:
    return lambda a, b: method(as_expr(b), a)


class Expr:
    """One scalar, as a formula of indices, sizes and elements. Python's operators build larger ones.

    Elements keep their type, and two types meet only through `astype`. Indices, sizes and what is computed
    from those alone act like Python's numbers: they take the type of the element beside them.
    """

    __array_ufunc__ = None  # Or NumPy's scalars would wrap it in an array.

    def __init__(self, native: _native.Expr, is_number: bool = False) -> None:
        self._native = native
        self._is_number = is_number

    @property
    def dtype(self) -> np.dtype[Any]:
        return NUMPY_DTYPES[self._native.dtype()]

    def astype(self, dtype: DTypeLike) -> Expr:
        """Converts the value. A float becomes an integer by truncating and saturating, and NaN gives 0."""
        return Expr(_native.cast(as_dtype(dtype), self._native))

    def view(self, dtype: DTypeLike) -> Expr:
        """The same bits, as another type of the same size."""
        return Expr(_native.bitcast(as_dtype(dtype), self._native))

    def __truediv__(self, other: Value) -> Expr:
        a, b = agree("/", [self, other])
        if not (is_float(a) or a._is_number):
            raise Error(f"/ takes floats, not {a.dtype}: use // or astype in {a} / {b}")
        return apply("div", as_real(a), as_real(b))

    def __floordiv__(self, other: Value) -> Expr:
        a, b = agree("//", [self, other])
        return apply("floor_div", a, b)

    def __pow__(self, other: Value) -> Expr:
        a, b = agree("**", [self, other])
        stays_whole = isinstance(other, int) and other >= 0
        return apply("pow", a, b) if stays_whole else apply("pow", as_real(a), as_real(b))

    __add__ = _operator("add")
    __sub__ = _operator("sub")
    __mul__ = _operator("mul")
    __mod__ = _operator("floor_mod")
    __and__ = _operator("bit_and")
    __or__ = _operator("bit_or")
    __xor__ = _operator("bit_xor")
    __lshift__ = _operator("shift_left")
    __rshift__ = _operator("shift_right")
    __lt__ = _operator("lt")
    __le__ = _operator("le")

    __radd__ = _mirrored(__add__)
    __rsub__ = _mirrored(__sub__)
    __rmul__ = _mirrored(__mul__)
    __rtruediv__ = _mirrored(__truediv__)
    __rfloordiv__ = _mirrored(__floordiv__)
    __rmod__ = _mirrored(__mod__)
    __rpow__ = _mirrored(__pow__)
    __rand__ = _mirrored(__and__)
    __ror__ = _mirrored(__or__)
    __rxor__ = _mirrored(__xor__)
    __rlshift__ = _mirrored(__lshift__)
    __rrshift__ = _mirrored(__rshift__)
    __gt__ = _mirrored(__lt__)
    __ge__ = _mirrored(__le__)

    def __eq__(self, other: Value) -> Expr:  # type: ignore[override]
        return apply("eq", self, other)

    def __ne__(self, other: Value) -> Expr:  # type: ignore[override]
        return apply("ne", self, other)

    __hash__ = object.__hash__

    def __pos__(self) -> Expr:
        return self

    def __neg__(self) -> Expr:
        return apply("neg", self)

    def __abs__(self) -> Expr:
        return apply("abs", self)

    def __invert__(self) -> Expr:
        return apply("bit_not", self)

    def __bool__(self) -> bool:
        known = self._native.known_value()
        if known is None:
            raise Error(
                f"{self} is not known until the kernel runs, so Python cannot branch on it; "
                "use where(condition, a, b) for `if`, & | ~ for `and`, `or`, `not` and `a < b < c`, "
                "and maximum or minimum for max or min"
            )
        return known != 0

    def __index__(self) -> int:
        known = self._native.known_value()
        if known is None:
            raise Error(
                f"{self} is not known until the kernel runs, so it cannot be a Python integer; "
                "loop with an axis rather than `range`, and convert with astype"
            )
        return known

    def __float__(self) -> NoReturn:
        raise Error(
            f"{self} is a formula, not a Python float; use heddle.kernel's functions, such as exp, or astype"
        )

    def __repr__(self) -> str:
        return self._native.to_text()


Value: TypeAlias = Expr | float | np.number[Any] | np.bool_


def is_float(value: Expr) -> bool:
    return value._native.dtype() in FLOATS


def as_expr(value: object) -> Expr:
    if isinstance(value, Expr):
        return value
    if isinstance(value, bool | np.bool_):
        return Expr(_native.constant(DType.bool, int(value)), True)
    if isinstance(value, Integral):
        if not -(2**63) <= int(value) < 2**64:
            raise Error(f"{value} does not fit in 64 bits")
        if int(value) >= 2**63:
            return Expr(_native.constant(DType.u64, int(value) - 2**64))
        return Expr(_native.constant(DType.i64, int(value)), True)
    if isinstance(value, Real):
        return Expr(_native.constant(DType.f64, float(value)), True)
    raise wrong_type("a value", "a number or one element of a tensor, such as x[i]", value)


def as_real(value: Expr) -> Expr:
    """An index as a float, as Python would make it."""
    return Expr(_native.cast(DType.f64, value._native), True) if value._is_number else value


def as_element(value: object) -> Expr:
    """Settles the type of a number that meets no element: int64 or float32."""
    expr = as_expr(value)
    return expr.astype(np.float32 if expr._is_number and is_float(expr) else expr.dtype)


def _adapt(what: str, number: Expr, element: Expr) -> Expr:
    if not is_float(element):
        is_logical = element.dtype == bool
        if is_float(number) or (is_logical and number.dtype != bool):
            raise Error(f"{what} cannot mix {number} with {element}, which is {element.dtype}; use astype")
        known = number._native.known_value()
        if known is not None and not is_logical:
            limits = np.iinfo(element.dtype)
            if not limits.min <= known <= limits.max:
                raise Error(f"{known} does not fit in {element.dtype}, the type of {element}")
    elif element.dtype == np.float16 and abs(known := number._native.known_value() or 0) > LARGEST_FLOAT16:
        raise Error(f"{known} does not fit in {element.dtype}, the type of {element}; use astype")
    return number.astype(element.dtype)


def _wide_enough_for_indices(element: Expr) -> Expr:
    if element._native.dtype() in HALVES:
        return element.astype(np.float32)
    return element.astype(np.int64) if element._native.dtype() in NARROW_INTEGERS else element


def agree(what: str, values: Iterable[object]) -> list[Expr]:
    """The values in one type."""
    exprs = [as_expr(value) for value in values]
    elements = [expr for expr in exprs if not expr._is_number]
    if not elements:
        widest = np.result_type(*(expr.dtype for expr in exprs))
        return [Expr(expr.astype(widest)._native, True) for expr in exprs]
    first = elements[0]
    for other in elements:
        if other.dtype != first.dtype:
            raise Error(
                f"{what} cannot mix {first}, which is {first.dtype}, "
                f"with {other}, which is {other.dtype}; use astype"
            )
    if any(
        expr._is_number and expr.dtype == np.int64 and expr._native.known_value() is None for expr in exprs
    ):
        first = _wide_enough_for_indices(first)
        exprs = [expr if expr._is_number else _wide_enough_for_indices(expr) for expr in exprs]
    return [_adapt(what, expr, first) if expr._is_number else expr for expr in exprs]


def apply(operation: str, *operands: object) -> Expr:
    exprs = agree(operation, operands)
    return Expr(_native.apply(operation, [expr._native for expr in exprs]), exprs[0]._is_number)


def constant(value: float, dtype: DTypeLike = np.float32) -> Expr:
    """A number of a definite type, for where there is no element beside it to take one from."""
    return as_expr(value).astype(dtype)
