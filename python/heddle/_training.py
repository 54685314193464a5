"""Training steps, and the models that come of them."""

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from heddle._arguments import Path, as_integer, as_text, wrong_type
from heddle._autodiff import as_patterns
from heddle._compiler import Graph, ModelProto, native_graph
from heddle._native import training
from heddle._runtime import _view_inputs


@dataclass(frozen=True)
class SGD:
    """Gradient descent, as in PyTorch. With no learning rate, each step takes it as an input."""

    learning_rate: float | None = 1e-3
    momentum: float = 0
    weight_decay: float = 0


@dataclass(frozen=True)
class Adam:
    """Adam, as in PyTorch, or AdamW if the decay is decoupled. The learning rate is as for `SGD`."""

    learning_rate: float | None = 1e-3
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8
    weight_decay: float = 0
    decoupled_weight_decay: bool = False


def _native_optimizer(optimizer: object) -> training.SGD | training.Adam:
    def number(setting: str) -> float:
        value = getattr(optimizer, setting)
        if not isinstance(value, numbers.Real):
            raise wrong_type(setting, "a number", value)
        return float(value)

    if not isinstance(optimizer, SGD | Adam):
        raise wrong_type("optimizer", "a heddle.SGD or a heddle.Adam", optimizer)
    rate = None if optimizer.learning_rate is None else number("learning_rate")
    decay = number("weight_decay")
    if isinstance(optimizer, SGD):
        return training.SGD(rate, number("momentum"), decay)
    is_decoupled = bool(optimizer.decoupled_weight_decay)
    return training.Adam(rate, number("beta1"), number("beta2"), number("epsilon"), decay, is_decoupled)


def train(
    graph: Graph | Path | ModelProto,
    optimizer: SGD | Adam,
    *,
    loss: str | None = None,
    wrt: Sequence[str] | None = None,
    recompute: bool = False,
    seed: int = 0,
) -> Graph:
    """A graph whose every run in a context is one step of training. The weights are the context's state.

    Args:
        graph: A graph, a path, or an `onnx.ModelProto`.
        optimizer: How the weights move.
        loss: The output to lower. It may be left out if only one output is a single number.
        wrt: Names or globs of the weights to train. The default, and what globs choose from, is all that the
            loss depends on, except for scalars, infinite masks, batch-norm statistics and the like.
        recompute: Keeps only some forward values for the reverse sweep, and computes the others again.
        seed: Of dropout's masks and any other random draws.
    """
    ends = "" if loss is None else as_text("loss", loss), as_patterns("wrt", wrt)
    rule = _native_optimizer(optimizer)
    return Graph(training.train(native_graph(graph), rule, *ends, bool(recompute), as_integer("seed", seed)))


def for_inference(
    graph: Graph | Path | ModelProto, state: Mapping[str, object], outputs: Sequence[str] | None = None
) -> Graph:
    """The model with the weights in `state`, and with batch norm and dropout in inference mode.

    Args:
        graph: The model, or its training step.
        state: Arrays by weight name, such as a training context's `state()`.
        outputs: Any named values to return. Inputs that they do not need, such as labels, are dropped.
    """
    weights = _view_inputs(state)
    return Graph(training.for_inference(native_graph(graph), weights, as_patterns("outputs", outputs)))
