"""Searching a rule's parameters."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real

from heddle._arguments import as_text, wrong_type
from heddle._native import kernel as _native
from heddle._runtime import _run_options
from heddle.kernel._build import as_sizes
from heddle.kernel._kernel import Kernel, unwrap
from heddle.kernel._schedule import Rule, Schedule, native_rule


@dataclass(frozen=True)
class Tuned:
    """What `tune` found."""

    schedule: Schedule
    """For the sizes that were tuned. Its `choices` serve for any others."""
    speedup: float
    """Over the rule's defaults. From the emulator, it is an estimate."""
    candidates: int
    failures: int
    """The candidates that did not compile, crashed, hung or gave other answers."""


def tune(
    kernel: Kernel,
    rule: Rule | None = None,
    target: str = "cpu",
    *,
    budget_seconds: float = 10,
    dims: Mapping[str, int] | None = None,
    device: str = "auto",
    threads: int | None = None,
) -> Tuned:
    """Seeks the fastest of the schedules that a rule can make. Candidates run in another process.

    Args:
        kernel: From `define`.
        rule: Takes steps on a `Schedule`, and calls `choose` for what is open. By default, Heddle's own.
        target: Any of `heddle.compile`.
        budget_seconds: It ends sooner if it runs out of candidates.
        dims: The sizes to tune at, for symbolic extents that have no typical one.
        device: Where candidates run. For a GPU target with no card, the emulator ranks them.
        threads: As in `Module.run`.
    """
    if not isinstance(budget_seconds, Real):
        raise wrong_type("budget_seconds", "a number", budget_seconds)
    options = as_text("target", target), as_sizes(dims), float(budget_seconds), _run_options(device, threads)
    schedule, speedup, candidates, failures = _native.tune(unwrap(kernel), native_rule(rule), *options)
    return Tuned(Schedule._around(schedule), speedup, candidates, failures)
