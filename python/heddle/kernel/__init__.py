"""Kernels of your own: define what each element is, schedule the loops, and run them on any target.

    from heddle import kernel as hk

    a, b = hk.placeholder("a", (512, 256)), hk.placeholder("b", (256, 128))
    k = hk.axis("k", 256)
    c = hk.compute("c", (512, 128), lambda i, j: hk.sum(a[i, k] * b[k, j], k))

    s = hk.Schedule(hk.define("matmul", [a, b], [c]))
    i, j, k = s.loops("c")
    s.reorder(k, j)
    s.vectorize(s.split(j, 16)[1])
    s.parallel(i)
    hk.build(s)(a=x, b=y)["c"]

`operator` puts a definition behind an ONNX node, and `parse` reads loops that index math cannot say.
"""

from heddle.kernel._build import BuiltKernel, build
from heddle.kernel._compute import Tensor, axis, compute, define, dim, placeholder
from heddle.kernel._expr import Expr, constant
from heddle.kernel._functions import (
    acos,
    acosh,
    asin,
    asinh,
    atan,
    atanh,
    ceil,
    clamp,
    cos,
    cosh,
    erf,
    exp,
    expm1,
    floor,
    isnan,
    log,
    log1p,
    maximum,
    minimum,
    round,
    sigmoid,
    sin,
    sinh,
    sqrt,
    tan,
    tanh,
    where,
)
from heddle.kernel._kernel import Kernel, jvp, parse, vjp
from heddle.kernel._operators import operator, unregister
from heddle.kernel._reductions import argmax, argmin, max, min, prod, reduce, sum
from heddle.kernel._schedule import Schedule, Target
from heddle.kernel._tuning import Tuned, tune

__all__ = [
    "BuiltKernel",
    "Expr",
    "Kernel",
    "Schedule",
    "Target",
    "Tensor",
    "Tuned",
    "acos",
    "acosh",
    "argmax",
    "argmin",
    "asin",
    "asinh",
    "atan",
    "atanh",
    "axis",
    "build",
    "ceil",
    "clamp",
    "compute",
    "constant",
    "cos",
    "cosh",
    "define",
    "dim",
    "erf",
    "exp",
    "expm1",
    "floor",
    "isnan",
    "jvp",
    "log",
    "log1p",
    "max",
    "maximum",
    "min",
    "minimum",
    "operator",
    "parse",
    "placeholder",
    "prod",
    "reduce",
    "round",
    "sigmoid",
    "sin",
    "sinh",
    "sqrt",
    "sum",
    "tan",
    "tanh",
    "tune",
    "unregister",
    "vjp",
    "where",
]
