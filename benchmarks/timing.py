"""Timing rivals fairly on a machine whose speed drifts."""

import statistics
import time
from collections.abc import Callable

# Long enough for the other side's idle threads to stop spinning.
PAUSE_SECONDS = 0.3
TURN_SECONDS = 0.5
FEWEST_RUNS_PER_TURN = 3


def take_turn(run: Callable[[], object]) -> float:
    time.sleep(PAUSE_SECONDS)
    run()
    samples: list[float] = []
    while len(samples) < FEWEST_RUNS_PER_TURN or sum(samples) < TURN_SECONDS:
        start = time.perf_counter()
        run()
        samples.append(time.perf_counter() - start)
    return statistics.median(samples)


def time_in_turns(*runs: Callable[[], object], rounds: int) -> list[float]:
    """The median seconds of each."""
    samples = [[take_turn(run) for run in runs] for _ in range(rounds)]
    return [statistics.median(turns) for turns in zip(*samples, strict=True)]
