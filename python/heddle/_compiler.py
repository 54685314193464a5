"""Reading and compiling models."""

import os
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any, Protocol, runtime_checkable

from heddle import _native
from heddle._arguments import Path, as_integer, as_list, as_named, as_path, as_text, wrong_type
from heddle._native import Error
from heddle._runtime import Module


@runtime_checkable
class ModelProto(Protocol):
    """What Heddle needs of `onnx.ModelProto`, so that the `onnx` package is not required."""

    ir_version: int

    def SerializeToString(self) -> bytes: ...


class Graph:
    """A model that has been read and checked. `str(graph)` is its IR."""

    def __init__(self, native: _native.Graph) -> None:
        self._native = native

    def __str__(self) -> str:
        return self._native.to_text().decode(errors="backslashreplace")


def from_onnx(model: Path | ModelProto) -> Graph:
    """Reads a model from a path or an `onnx.ModelProto`."""
    if isinstance(model, str | os.PathLike):
        return Graph(_native.from_onnx(as_path("model", model)))
    if not isinstance(model, ModelProto):
        raise wrong_type("model", "a path or an onnx.ModelProto", model)
    try:
        serialized = model.SerializeToString()
    except Exception as error:  # Each of protobuf's back ends has its own class for this.
        raise Error(f"cannot serialize the model ({error}); if it is over 2 GB, pass its path") from error
    return Graph(_native.from_onnx_bytes(serialized))


def native_graph(graph: Graph | Path | ModelProto) -> _native.Graph:
    return (graph if isinstance(graph, Graph) else from_onnx(graph))._native


def clear_cache() -> None:
    """Empties the compile cache. Modules that came from it keep working."""
    _native.clear_cache()


def _targets(target: str | Sequence[str]) -> list[str]:
    targets = [target] if isinstance(target, str) else as_list("target", target)
    if not targets:
        raise Error("target is empty; give at least one")
    return [as_text("target", each) for each in targets]


def _shape(name: str, shape: Sequence[int | str]) -> list[int | str]:
    what = f'the shape of "{name}"'
    return [
        as_text(what, dim) if isinstance(dim, str) else as_integer(f"a size in {what}", dim)
        for dim in as_list(what, shape)
    ]


def _range(name: str, size: int | Sequence[int]) -> _native.DimRange:
    what = f'dimension "{name}"'
    if not isinstance(size, tuple | list):
        return _native.DimRange(as_integer(what, size), as_integer(what, size), 0)
    if len(size) not in (2, 3):
        raise Error(f"{what} takes a size, (least, most) or (least, most, typical), not {size}")
    least, most, typical, *_ = (*(as_integer(f"a bound of {what}", bound) for bound in size), 0)
    return _native.DimRange(least, most, typical)


def sharding_options(
    mesh: Mapping[str, int] | None,
    shardings: Mapping[str, str] | None,
    groups: Sequence[Sequence[str]] | None,
) -> _native.ShardingOptions:
    options = _native.ShardingOptions()
    options.mesh = [
        (axis, as_integer(f'mesh axis "{axis}"', size)) for axis, size in as_named("mesh", mesh).items()
    ]
    options.shardings = [
        (name, as_text(f'the sharding of "{name}"', text))
        for name, text in as_named("shardings", shardings).items()
    ]
    options.groups = [
        [as_text("each name in a group", name) for name in as_list("each group", group)]
        for group in as_list("groups", [] if groups is None else groups)
    ]
    return options


def native_options(arguments: Mapping[str, Any]) -> _native.CompileOptions:
    """From all the arguments of `compile`, by name."""
    given = SimpleNamespace(**arguments)
    options = _native.CompileOptions()
    targets = _targets(given.target)
    options.target = targets[0]
    options.targets = targets if len(targets) > 1 else []
    options.shapes = {name: _shape(name, shape) for name, shape in as_named("shapes", given.shapes).items()}
    options.dims = {name: _range(name, size) for name, size in as_named("dims", given.dims).items()}
    options.state = {
        name: as_text(f'the state of "{name}"', fed) for name, fed in as_named("state", given.state).items()
    }
    options.sharding = sharding_options(given.mesh, given.shardings, given.groups)
    if isinstance(given.memory_limit, str):
        options.memory_limit = _native.parse_bytes(given.memory_limit)
    elif given.memory_limit is not None:
        options.memory_limit = as_integer("memory_limit", given.memory_limit)
    if given.precision is not None:
        options.set_precision(as_text("precision", given.precision))
    options.optimize = bool(given.optimize)
    options.prefetch = bool(given.prefetch)
    options.winograd = bool(given.winograd)
    options.cache = bool(given.cache)
    if given.outputs is not None:
        names = as_list("outputs", given.outputs)
        options.outputs = [as_text("each name in outputs", name) for name in names]
        if not options.outputs:
            raise Error("outputs is empty; name at least one value, or leave it out")
    if given.dump_dir is not None:
        options.dump_dir = as_path("dump_dir", given.dump_dir)
    if given.tuning_db is not None:
        options.tuning_db = as_path("tuning_db", given.tuning_db)
    options.require_tuned = bool(given.require_tuned)
    return options


def compile(
    model: Path | ModelProto | Graph,
    target: str | Sequence[str] = "cpu",
    *,
    shapes: Mapping[str, Sequence[int | str]] | None = None,
    dims: Mapping[str, int | Sequence[int]] | None = None,
    state: Mapping[str, str] | None = None,
    outputs: Sequence[str] | None = None,
    optimize: bool = True,
    precision: str | None = None,
    tuning_db: Path | None = None,
    require_tuned: bool = False,
    memory_limit: int | str | None = None,
    prefetch: bool = True,
    winograd: bool = True,
    mesh: Mapping[str, int] | None = None,
    shardings: Mapping[str, str] | None = None,
    groups: Sequence[Sequence[str]] | None = None,
    dump_dir: Path | None = None,
    cache: bool = True,
) -> Module:
    """Compiles a model. If shapes stay open, the module compiles when it is run and keeps what it built.

    Args:
        model: A path, an `onnx.ModelProto`, or a graph from `from_onnx`.
        target: "cpu" for this machine, or "cpu:" and LLVM's name for a CPU, such as "cpu:x86-64-v3".
            With a list, the module has a variant for each, and runs the best that suits the machine.
        shapes: By input name, a size or a name for each dimension.
        dims: For named dimensions, a size, `(least, most)` or `(least, most, typical)`.
        state: By output name, the input that it feeds on a context's next run; `*` matches alike.
        outputs: Any named values to return instead of the model's outputs.
        optimize: False gives each node its own kernel, with plain loops.
        precision: "f16", "bf16" or "tf32" rounds the factors of a float32 model's matrix products.
        tuning_db: A database that `tune` filled. Each kernel that has a record in it takes that schedule.
        require_tuned: Makes it an error if a kernel has no usable record.
        memory_limit: Bytes, or text such as "128MiB". Weights that do not fit in it are streamed.
        prefetch: False reads each streamed weight just before its kernel.
        winograd: False sums each window of a convolution directly, so no other pixel affects its rounding.
        mesh: The sizes of named axes of devices, major first.
        shardings: By value name or glob, a sharding such as `[{"a"}, {?}]`.
        groups: Lists of values that must share a sharding.
        dump_dir: A folder that receives the program as text after each step.
        cache: False neither reads nor fills the compile cache.
    """
    options = native_options(locals())
    if isinstance(model, str | os.PathLike):
        # With no graph held here, each weight is freed as soon as it is packed.
        return Module(_native.compile_file(as_path("model", model), options))
    return Module(_native.compile(native_graph(model), options))
