"""Functions of single values. Python's `abs`, `**`, `//` and `%` work on them too."""

from collections.abc import Callable

from heddle._native import Error
from heddle._native import kernel as _native
from heddle.kernel._expr import Expr, Value, agree, apply, as_expr, as_real


def _of_a_float(name: str, meaning: str) -> Callable[[Value], Expr]:
    def function(x: Value, /) -> Expr:
        return apply(name, as_real(as_expr(x)))

    function.__name__ = function.__qualname__ = name
    function.__doc__ = meaning
    return function


floor = _of_a_float("floor", "The greatest whole number that is not above x, as a float.")
ceil = _of_a_float("ceil", "The least whole number that is not below x, as a float.")
round = _of_a_float("round", "The nearest whole number, as a float. A tie goes to the even one.")
sqrt = _of_a_float("sqrt", "The square root.")
exp = _of_a_float("exp", "e to the power of x.")
expm1 = _of_a_float("expm1", "exp(x) - 1, accurate near 0.")
log = _of_a_float("log", "The natural logarithm.")
log1p = _of_a_float("log1p", "log(1 + x), accurate near 0.")
erf = _of_a_float("erf", "The error function.")
sin = _of_a_float("sin", "The sine of x radians.")
cos = _of_a_float("cos", "The cosine of x radians.")
tan = _of_a_float("tan", "The tangent of x radians.")
asin = _of_a_float("asin", "The inverse of sin.")
acos = _of_a_float("acos", "The inverse of cos.")
atan = _of_a_float("atan", "The inverse of tan.")
sinh = _of_a_float("sinh", "The hyperbolic sine.")
cosh = _of_a_float("cosh", "The hyperbolic cosine.")
tanh = _of_a_float("tanh", "The hyperbolic tangent.")
asinh = _of_a_float("asinh", "The inverse of sinh.")
acosh = _of_a_float("acosh", "The inverse of cosh.")
atanh = _of_a_float("atanh", "The inverse of tanh.")


def sigmoid(x: Value, /) -> Expr:
    """1 / (1 + exp(-x))."""
    return 1 / (1 + exp(-as_expr(x)))


def isnan(x: Value, /) -> Expr:
    """Whether x is not a number."""
    return apply("ne", x, x)


def maximum(a: Value, b: Value, /) -> Expr:
    """The greater of two values, or NaN if either is."""
    return apply("max", a, b)


def minimum(a: Value, b: Value, /) -> Expr:
    """The lesser of two values, or NaN if either is."""
    return apply("min", a, b)


def clamp(x: Value, low: Value, high: Value, /) -> Expr:
    """The nearest value to x from `low` to `high`."""
    return minimum(maximum(x, low), high)


def where(condition: Value, if_true: Value, if_false: Value, /) -> Expr:
    """One of two values. Only the chosen one is read, so `where(i > 0, x[i - 1], 0)` is safe."""
    test = as_expr(condition)
    if test.dtype != bool:
        raise Error(f"the condition of where must be a comparison or a bool, but {test} is {test.dtype}")
    a, b = agree("where", [if_true, if_false])
    return Expr(_native.apply("if_then_else", [test._native, a._native, b._native]), a._is_number)
