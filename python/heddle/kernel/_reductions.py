"""Reductions. Each is a value, which may stand anywhere in a formula, and becomes a stage of its own."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, overload

import numpy as np

from heddle._arguments import as_text
from heddle._native import Error
from heddle._native import kernel as _native
from heddle.kernel._expr import HALVES, Expr, Value, agree, as_element, as_expr
from heddle.kernel._functions import isnan, maximum, minimum, where

Axes: TypeAlias = Expr | Sequence[Expr]
Parts: TypeAlias = tuple[Expr, ...]


def _parts(value: object) -> tuple[object, ...]:
    return tuple(value) if isinstance(value, tuple | list) else (value,)


@overload
def reduce(
    terms: Value, over: Axes, merge: Callable[[Expr, Expr], Value], identity: Value, *, name: str = ...
) -> Expr: ...
@overload
def reduce(
    terms: Sequence[Value],
    over: Axes,
    merge: Callable[[Parts, Parts], Sequence[Value]],
    identity: Sequence[Value],
    *,
    name: str = ...,
) -> Parts: ...
def reduce(
    terms: Any, over: Axes, merge: Callable[[Any, Any], Any], identity: Any, *, name: str = "reduce"
) -> Expr | Parts:
    """Merges a value, or a tuple of them, over all indices of one or more axes.

    Schedules reorder and regroup the terms, so `merge(a, b)` must be associative and commutative, and merging
    `identity` with anything, itself included, must change nothing. `name` is that of the stage's block.
    """
    values = [as_element(term) for term in _parts(terms)]

    def shaped(parts: Sequence[Expr]) -> Expr | Parts:
        return tuple(parts) if isinstance(terms, tuple | list) else parts[0]

    def variables(stem: str) -> list[Expr]:
        return [Expr(_native.variable(f"{stem}{n}", value._native.dtype())) for n, value in enumerate(values)]

    def like_terms(what: str, given: object) -> list[Expr]:
        parts = _parts(given)
        if len(parts) != len(values):
            raise Error(f"{name} reduces {len(values)} values, but {what} has {len(parts)}")
        return [agree(what, pair)[1] for pair in zip(values, parts, strict=True)]

    left, right = variables("x"), variables("y")
    merged = like_terms("the result of merge", merge(shaped(left), shaped(right)))
    axes = [as_expr(axis) for axis in _parts(over)]
    tuples = (values, axes, left, right, merged, like_terms("identity", identity))
    results = _native.reduce(as_text("name", name), *([part._native for part in parts] for parts in tuples))
    return shaped([Expr(result) for result in results])


def _accumulate(term: Value, over: Axes, merge: Callable[[Expr, Expr], Expr], start: int, name: str) -> Expr:
    value = as_element(term)
    if value.dtype == bool:
        value = value.astype(np.int64)
    wide = value.astype(np.float32) if value._native.dtype() in HALVES else value
    return reduce(wide, over, merge, start, name=name).astype(value.dtype)


def _limit(value: Expr, sign: int) -> Value:
    """The least or greatest of the value's type."""
    return sign > 0 if value.dtype == bool else as_expr(sign * math.inf).astype(value.dtype)


def sum(term: Value, over: Axes, *, name: str = "sum") -> Expr:
    """Adds `term` over one or more axes. 16-bit floats are added in float32, and bools are counted."""
    return _accumulate(term, over, operator.add, 0, name)


def prod(term: Value, over: Axes, *, name: str = "prod") -> Expr:
    """Multiplies `term` over one or more axes. 16-bit floats are multiplied in float32."""
    return _accumulate(term, over, operator.mul, 1, name)


def max(term: Value, over: Axes, *, name: str = "max") -> Expr:
    """The greatest `term` over one or more axes, or NaN if any is. For two values, use `maximum`."""
    return reduce(term, over, maximum, _limit(as_element(term), -1), name=name)


def min(term: Value, over: Axes, *, name: str = "min") -> Expr:
    """The least `term` over one or more axes, or NaN if any is. For two values, use `minimum`."""
    return reduce(term, over, minimum, _limit(as_element(term), 1), name=name)


def _position_of_extreme(term: Value, over: Expr, sign: int, name: str) -> Expr:
    def merge(a: Parts, b: Parts) -> Parts:
        beats = (a[0] > b[0] if sign > 0 else a[0] < b[0]) | (isnan(a[0]) & ~isnan(b[0]))
        ties = (a[0] == b[0]) | (isnan(a[0]) & isnan(b[0]))
        keeps_a = beats | (ties & (a[1] < b[1]))
        return where(keeps_a, a[0], b[0]), where(keeps_a, a[1], b[1])

    identity = (_limit(as_element(term), -sign), 2**63 - 1)
    return reduce((term, over), over, merge, identity, name=name)[1]


def argmax(term: Value, over: Expr, *, name: str = "argmax") -> Expr:
    """The first index of one axis at which `term` is greatest, or is NaN."""
    return _position_of_extreme(term, over, 1, name)


def argmin(term: Value, over: Expr, *, name: str = "argmin") -> Expr:
    """The first index of one axis at which `term` is least, or is NaN."""
    return _position_of_extreme(term, over, -1, name)
