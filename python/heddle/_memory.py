"""The memory planner, for buffers of the caller's own."""

from collections.abc import Iterable
from numbers import Real

from heddle._arguments import as_integer, as_list, wrong_type
from heddle._native import Error, memory


def _lifetime(position: int, buffer: Iterable[int]) -> list[int]:
    what = f"buffer {position}"
    numbers = as_list(what, buffer)
    if len(numbers) != 3:
        raise Error(f"{what} must be (start, end, size), not {len(numbers)} numbers")
    return [as_integer(f"a number of {what}", number) for number in numbers]


def plan_memory(
    buffers: Iterable[Iterable[int]], capacity: int | None = None, time_limit_seconds: float = 10
) -> list[int]:
    """An offset for each `(start, end, size)`, such that buffers that are live together share no byte.

    A buffer is live from `start` up to, but not at, `end`. Given a capacity, the search stops at the first
    plan that fits, and raises `heddle.Error` if it finds none. Otherwise it looks for the smallest plan.
    """
    lifetimes = [_lifetime(position, buffer) for position, buffer in enumerate(as_list("buffers", buffers))]
    if not isinstance(time_limit_seconds, float | Real):
        raise wrong_type("time_limit_seconds", "a number", time_limit_seconds)
    limit = None if capacity is None else as_integer("capacity", capacity)
    return memory.plan(lifetimes, limit, float(time_limit_seconds))
