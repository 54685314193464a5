"""Schedules. Each primitive is one call of `_step`, with the name and arguments that a trace gives it."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Integral
from typing import Literal, TypeAlias

from numpy.typing import DTypeLike

from heddle._arguments import as_integer, as_list, as_named, as_text, wrong_type
from heddle._arrays import NUMPY_DTYPES, as_dtype
from heddle._native import Error
from heddle._native import kernel as _native
from heddle.kernel._compute import Extent, Tensor, as_extent, make_indices
from heddle.kernel._expr import Value, as_expr
from heddle.kernel._kernel import Kernel, unwrap

Stage: TypeAlias = str | Tensor
"""A block or a buffer: its name, or the tensor that has that name."""
IndexMap: TypeAlias = Callable[..., Sequence[Value]]


@dataclass(frozen=True)
class Target:
    """What a schedule may need to know about a machine. From `warp_size` on, it is for GPUs."""

    name: str
    is_gpu: bool
    vector_bytes: int
    vector_registers: int
    l1_bytes: int
    l2_bytes: int
    warp_size: int
    max_threads: int
    shared_bytes: int
    matrix_instructions: list[str]

    def lanes(self, dtype: DTypeLike = "float32") -> int:
        """How many elements fill a vector or, on a GPU, the widest access."""
        return self.vector_bytes // NUMPY_DTYPES[as_dtype(dtype)].itemsize


def _name(what: str, stage: object) -> str:
    return stage.name if isinstance(stage, Tensor) else as_text(what, stage)


def _map_text(function: IndexMap) -> str:
    if not callable(function):
        raise wrong_type("an index map", "a function of indices", function)
    parameters = inspect.signature(function).parameters.values()
    if any(parameter.kind == parameter.VAR_POSITIONAL for parameter in parameters):
        raise Error("an index map must name each of its indices, as in `lambda i, j: (j, i)`")
    rank = sum(parameter.default is parameter.empty for parameter in parameters)
    indices = make_indices("the index map", function, [2**31 - 1] * rank)
    results = function(*indices)
    mapped = [as_expr(index) for index in (results if isinstance(results, tuple | list) else [results])]
    return f"({', '.join(map(str, indices))}) -> ({', '.join(map(str, mapped))})"


class Schedule:
    """Rewrites a definition's loops for a target, one checked step at a time. `str` shows them as they stand.

    A step keeps the results, up to the order of a reduction, or raises `Error` with the reason and changes
    nothing. Loops, blocks and buffers go by name, and a step returns the names of those that it makes.

    Args:
        kernel: From `define`.
        target: Any of `heddle.compile`.
        choices: Values for `choose` to give instead of its defaults.
    """

    def __init__(self, kernel: Kernel, target: str = "cpu", choices: Mapping[str, int] | None = None) -> None:
        chosen = {name: as_integer(name, value) for name, value in as_named("choices", choices).items()}
        self._native = _native.Schedule(unwrap(kernel), as_text("target", target), chosen)

    @classmethod
    def _around(cls, native: _native.Schedule) -> "Schedule":
        schedule = cls.__new__(cls)
        schedule._native = native
        return schedule

    def _step(self, primitive: str, *arguments: Stage | int) -> list[str]:
        def text(argument: object) -> str:
            if isinstance(argument, str | Tensor):
                return _name(f"an argument of {primitive}", argument)
            if not isinstance(argument, Integral):
                raise Error(f"{primitive} takes names and integers, not {argument!r}")
            return str(int(argument))

        return self._native.apply(primitive, [text(argument) for argument in arguments])

    # Looking at the schedule.

    def __str__(self) -> str:
        return self._native.kernel().to_text()

    def lower(self) -> str:
        """The loops as the code generator gets them, with temporaries shrunk and vectors spelled out."""
        return self._native.lowered()

    @property
    def target(self) -> Target:
        info = self._native.target()
        return Target(*(getattr(info, field.name) for field in fields(Target)))

    @property
    def blocks(self) -> list[str]:
        """The stages, in the order that they stand."""
        return self._native.blocks()

    def loops(self, block: Stage) -> list[str]:
        """The loops around a block, outermost first. At first: its indices, then its reduced axes."""
        return self._native.loops(_name("block", block))

    def extent(self, loop: str) -> Extent:
        """A loop's number of iterations."""
        return as_extent(self._native.extent(as_text("loop", loop)))

    # Whole schedules.

    def default(self) -> "Schedule":
        """Takes the steps that a model's kernel would get, and returns this schedule."""
        self._native.apply_default()
        return self

    def copy(self) -> "Schedule":
        """The same steps so far, to go on from separately."""
        return self._around(_native.Schedule(self._native))

    __copy__ = copy

    @property
    def trace(self) -> str:
        """The steps so far, one a line."""
        return self._native.trace()

    def replay(self, trace: str) -> None:
        """Takes the steps of a trace. If one is refused, none is taken."""
        self._native.replay(as_text("trace", trace))

    def choose(self, name: str, default: int, candidates: Iterable[int]) -> int:
        """Leaves a decision to `tune`. Gives the default, unless one of the candidates has been chosen."""
        values = [
            as_integer(f"each candidate for {name}", value) for value in as_list("candidates", candidates)
        ]
        return self._native.choose(as_text("name", name), as_integer("default", default), values)

    @property
    def choices(self) -> dict[str, int]:
        """What `choose` has given, by name."""
        return self._native.choices()

    # Shaping loops.

    def split(self, loop: str, factor: int) -> list[str]:
        """Makes an outer loop, and an inner one of `factor` iterations. A ragged tail is guarded."""
        return self._step("split", loop, factor)

    def split_evenly(self, loop: str, limit: int) -> list[str]:
        """Splits into the fewest parts of at most `limit` iterations, which are as equal as they can be."""
        return self._step("split_evenly", loop, limit)

    def fuse(self, *loops: str) -> str:
        """Joins directly nested loops into one."""
        return self._step("fuse", *loops)[0]

    def reorder(self, *loops: str) -> None:
        """Puts loops of one nest in this order, outermost first. Loops between them stay where they are."""
        self._step("reorder", *loops)

    def tile(self, a: str, b: str, a_factor: int, b_factor: int) -> list[str]:
        """Splits two loops, and gives outer a, outer b, inner a and inner b, nested in that order."""
        return self._step("tile", a, b, a_factor, b_factor)

    def reindex(self, block: Stage, mapping: IndexMap) -> None:
        """Gives a block other iterators and new loops, as in `lambda i, j, k: (i * 8 + j, k)`.

        The map must be one to one and onto, with the spatial results first.
        """
        self._step("reindex", block, _map_text(mapping))

    # Choosing how a loop runs.

    def parallel(self, loop: str) -> None:
        """Shares the iterations among a CPU's threads. Directly nested parallel loops are shared as one."""
        self._step("parallel", loop)

    def bind(self, loop: str, to: Literal["blocks", "thread_y", "thread_x"]) -> None:
        """Runs the iterations as a GPU's blocks, groups of threads, or threads, which nest in that order.

        A reduction over "thread_x" exchanges values among the threads, and a sum over "blocks" is atomic.
        """
        self._step("bind", loop, to)

    def vectorize(self, loop: str) -> None:
        """Runs an innermost loop of constant extent as the lanes of one vector."""
        self._step("vectorize", loop)

    def unroll(self, loop: str) -> None:
        """Repeats the body for each iteration of a loop of constant extent."""
        self._step("unroll", loop)

    def partition(self, loop: str) -> None:
        """Gives the iterations that no tail or padding guard touches a body without those guards."""
        self._step("partition", loop)

    def prefetch(self, input: Stage, ahead: str, spread: str) -> None:
        """Fetches what the next iteration of `ahead` reads of an input, a little in each of `spread`."""
        self._step("prefetch", input, ahead, spread)

    def prefetch_for(self, block: Stage, buffer: Stage, loop: str) -> None:
        """As each iteration of `loop` starts, fetches what `block` will touch of an input or output."""
        self._step("prefetch_for", block, buffer, loop)

    # Using a GPU's warps and matrix units.

    def bind_digit(self, loop: str, stride: int) -> None:
        """Runs iteration `i` in every thread for which `thread // stride % extent == i`. These may nest."""
        self._step("bind_digit", loop, stride)

    def distribute(self, loop: str, run: int, lanes: int, stride: int) -> list[str]:
        """Deals runs of `run` iterations to `lanes` threads that are `stride` apart, and unrolls the rest.

        Gives the loops over rounds, lanes and a run. Blocks that are dealt alike share values in registers.
        """
        return self._step("distribute", loop, run, lanes, stride)

    def tensorize(self, loop: str, instruction: str) -> None:
        """Runs a loop and the two inside it, over a warp's rows, columns and depth, as a matrix instruction.

        `target.matrix_instructions` lists those that the target has.
        """
        self._step("tensorize", loop, instruction)

    def pipeline(self, loop: str, stages: int) -> None:
        """Fills the shared memory that an iteration copies from the inputs `stages - 1` iterations ahead."""
        self._step("pipeline", loop, stages)

    # Placing blocks.

    def compute_at(self, block: Stage, loop: str) -> None:
        """Moves a producer into a loop of its consumers, where it computes just what one iteration reads."""
        self._step("compute_at", block, loop)

    def reverse_compute_at(self, block: Stage, loop: str) -> None:
        """Moves a consumer into a loop of its producer, where it handles just what one iteration finishes."""
        self._step("reverse_compute_at", block, loop)

    def compute_inline(self, block: Stage) -> None:
        """Replaces each read of a block's result with its formula."""
        self._step("compute_inline", block)

    def reverse_compute_inline(self, block: Stage) -> None:
        """Merges a block into the producer that only it reads."""
        self._step("reverse_compute_inline", block)

    # Changing storage.

    def cache_read(self, block: Stage, buffer: Stage) -> str:
        """Has a block read a copy of a buffer. Gives the name of the copy, and of its block."""
        return self._step("cache_read", block, buffer)[0]

    def cache_operand(self, block: Stage, operand: int, iterators: Iterable[int]) -> str:
        """Has one load of a block read a copy that is indexed by some of the block's iterators.

        Both go by position. This turns a convolution's windows into a matrix. Gives the copying block.
        """
        return self._step("cache_operand", block, operand, *as_list("iterators", iterators))[0]

    def cache_write(self, block: Stage) -> str:
        """Has a block write to a temporary. Gives the block that copies that out."""
        return self._step("cache_write", block)[0]

    def transform_layout(self, buffer: Stage, layout: IndexMap) -> None:
        """Stores each element where the map says, as in `lambda i, j: (j // 16, i, j % 16)`.

        The caller of a built kernel must store an input or output that way. A model packs its weights itself.
        """
        self._step("transform_layout", buffer, _map_text(layout))

    def pad(self, loop: str, multiple: int) -> list[str]:
        """Grows a loop to a multiple, over copies that have zeros added. Gives the copying blocks."""
        return self._step("pad", loop, multiple)

    def grow(self, loop: str, multiple: int) -> None:
        """Grows a spatial loop of a temporary to a multiple, with no copies. Grow producers first."""
        self._step("grow", loop, multiple)

    # Restructuring reductions.

    def rfactor(self, loop: str) -> str:
        """Keeps a partial result for each iteration of a reduced loop, which makes that loop spatial.

        Gives the block that computes them. The original block merges them.
        """
        return self._step("rfactor", loop)[0]

    def cache_partial(self, block: Stage, loop: str) -> str:
        """Has a decomposed reduction start afresh in a temporary before a loop. Gives the merging block."""
        return self._step("cache_partial", block, loop)[0]

    def roll(self, peak: Stage, tile: int) -> str:
        """Takes a softmax and the sums that it weighs in one pass, a tile at a time. Gives the loop of tiles.

        `peak` is a row's maximum, from a finite start. Only `exp(x - peak)` reads it; only sums read that.
        """
        return self._step("roll", peak, tile)[0]

    def decompose_reduction(self, block: Stage, loop: str) -> str:
        """Moves a reduction's initialisation to a block of its own, just before a loop. Gives that block."""
        return self._step("decompose_reduction", block, loop)[0]


Rule: TypeAlias = Callable[[Schedule], object]


def native_rule(rule: Rule | None) -> Callable[[_native.Schedule], object] | None:
    if rule is None:
        return None
    if not callable(rule):
        raise wrong_type("a rule", "a function that takes a Schedule", rule)
    return lambda native: rule(Schedule._around(native))
