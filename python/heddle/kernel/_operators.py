"""Definitions behind ONNX nodes."""

import inspect
from collections.abc import Callable, Sequence
from typing import TypeVar

from heddle._arguments import as_text, wrong_type
from heddle._arrays import to_numpy
from heddle._native import Array, Error
from heddle._native import kernel as _native
from heddle.kernel._compute import Tensor, define, placeholder, positional_names
from heddle.kernel._schedule import Rule, native_rule

Definition = TypeVar("Definition", bound=Callable[..., Tensor | Sequence[Tensor]])


def _define_node(
    function: Callable[..., Tensor | Sequence[Tensor]],
    given: list[_native.Tensor | None],
    attributes: dict[str, object],
) -> _native.Kernel:
    while given and given[-1] is None:
        given.pop()
    inputs = [
        None if tensor is None else placeholder(name, Tensor(tensor).shape, Tensor(tensor).dtype)
        for name, tensor in zip(positional_names(function, len(given), "input"), given, strict=True)
    ]
    keywords = {
        name: to_numpy(value).copy() if isinstance(value, Array) else value
        for name, value in attributes.items()
    }
    signature = inspect.signature(function)
    try:
        signature.bind(*inputs, **keywords)
    except TypeError as error:
        raise Error(
            f"its {len(inputs)} inputs and its attributes {sorted(keywords)} do not fit "
            f"its definition, which takes {signature}: {error}"
        ) from None
    outputs = function(*inputs, **keywords)
    return define("operator", [tensor for tensor in inputs if tensor is not None], outputs)._native


def operator(
    domain: str, op_type: str, *, schedule: Rule | None = None
) -> Callable[[Definition], Definition]:
    """A decorator that makes a function the meaning of an ONNX operator, in models that are read from now on.

        @hk.operator("com.example", "Swish")
        def swish(x, *, alpha=1.0):
            return hk.compute("y", x.shape, lambda *i: x[i] * hk.sigmoid(alpha * x[i]))

    The function gets a node's inputs as tensors, with None for one that is left out, and its attributes as
    keywords. It returns a tensor, or one for each output. It may be called many times, and from any thread,
    so it should depend on nothing else. The node then fuses, differentiates and shards like any other.

    Args:
        domain: The node's. With "", which is ONNX's own, this replaces Heddle's definition of that operator.
        op_type: The node's.
        schedule: Takes steps on a `Schedule` of the definition. If it takes any, the node is not fused.
    """
    names = as_text("domain", domain), as_text("op_type", op_type)
    rule = native_rule(schedule)

    def register(function: Definition) -> Definition:
        if not callable(function):
            raise wrong_type("an operator", "a function of tensors", function)
        _native.register_operator(*names, lambda *node: _define_node(function, *node), rule)
        return function

    return register


def unregister(domain: str, op_type: str) -> None:
    """Undoes `operator`. Graphs and modules that already use the operator keep it."""
    _native.unregister_operator(as_text("domain", domain), as_text("op_type", op_type))
