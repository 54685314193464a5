"""Working out how every value is spread over a mesh of devices."""

from collections.abc import Mapping, Sequence

from heddle._arguments import Path
from heddle._compiler import Graph, ModelProto, native_graph, sharding_options
from heddle._native import sharding


def propagate_shardings(
    graph: Graph | Path | ModelProto,
    mesh: Mapping[str, int],
    shardings: Mapping[str, str] | None = None,
    groups: Sequence[Sequence[str]] | None = None,
) -> dict[str, str]:
    """The sharding that each input, weight and computed value ends up with, such as `[{"a"}, {}]`.

    Args:
        graph: A graph from `from_onnx` or `vjp`, a path, or an `onnx.ModelProto`.
        mesh: The sizes of named axes of devices, major first.
        shardings: By value name or glob, a sharding such as `[{"a"}, {?}]`.
        groups: Lists of values that must share a sharding.
    """
    options = sharding_options(mesh, shardings, groups)
    return sharding.propagate(native_graph(graph), options)
