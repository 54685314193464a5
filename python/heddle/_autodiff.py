"""Derivatives of graphs."""

from collections.abc import Sequence

from heddle._arguments import Path, as_list, as_text
from heddle._compiler import Graph, ModelProto, native_graph
from heddle._native import Error, autodiff


def as_patterns(what: str, names: Sequence[str] | None) -> list[str]:
    if names is None:
        return []
    patterns = [as_text(f"each name in {what}", name) for name in as_list(what, names)]
    if not patterns:
        raise Error(f"{what} is empty; name at least one value, or leave it out")
    return patterns


def vjp(
    graph: Graph | Path | ModelProto,
    wrt: Sequence[str] | None = None,
    *,
    of: Sequence[str] | None = None,
    recompute: bool = False,
) -> Graph:
    """Reverse mode: the graph with more inputs, "<output>.cotangent", and more outputs, "<name>.grad".

    Args:
        graph: A graph, a path, or an `onnx.ModelProto`.
        wrt: Names or globs of float inputs and weights. By default, all the float weights.
        of: Names or globs of outputs. By default, all the float ones.
        recompute: Keeps only some forward values for the reverse sweep, and computes the others again.
    """
    ends = as_patterns("wrt", wrt), as_patterns("of", of)
    return Graph(autodiff.vjp(native_graph(graph), *ends, bool(recompute)))


def jvp(
    graph: Graph | Path | ModelProto, wrt: Sequence[str] | None = None, *, of: Sequence[str] | None = None
) -> Graph:
    """Forward mode: the graph with more inputs, "<name>.tangent", and more outputs, "<output>.tangent".

    The arguments are those of `vjp`.
    """
    return Graph(autodiff.jvp(native_graph(graph), as_patterns("wrt", wrt), as_patterns("of", of)))
