"""Prints how tightly and how quickly `heddle.plan_memory` packs buffers.

Give it the folder of google/minimalloc's "challenging" problems. Each is also solved with its lifetimes
reversed and a few buffers dropped, with no capacity to aim at.
"""

import argparse
import csv
import time
from pathlib import Path

import numpy as np

import heddle

Buffers = list[tuple[int, int, int]]
CAPACITY = 1 << 20


def read_problem(path: Path) -> Buffers:
    with path.open() as file:
        return [(int(row["lower"]), int(row["upper"]), int(row["size"])) for row in csv.DictReader(file)]


def variation(buffers: Buffers) -> Buffers:
    random = np.random.default_rng(0)
    return [(-end, -start, size) for start, end, size in buffers if random.random() > 0.03]


def random_problem(count: int) -> Buffers:
    random = np.random.default_rng(0)
    starts, lives, sizes = (random.integers(1, most, count).tolist() for most in (count, 50, 100))
    return [(start, start + life, 64 * size) for start, life, size in zip(starts, lives, sizes, strict=True)]


def lower_bound(buffers: Buffers) -> int:
    changes = sorted(change for start, end, size in buffers for change in [(start, size), (end, -size)])
    return int(np.cumsum([size for _, size in changes]).max())


def measure(buffers: Buffers, capacity: int | None, seconds: float) -> tuple[int, float]:
    """The height of the plan, and the seconds that it took."""
    start = time.perf_counter()
    offsets = heddle.plan_memory(buffers, capacity, seconds)
    elapsed = time.perf_counter() - start
    return max(offset + size for offset, (_, _, size) in zip(offsets, buffers, strict=True)), elapsed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seconds", type=float, default=10, help="the time limit for each problem")
    arguments = parser.parse_args()

    print("| problem | buffers | heuristic / 1 MiB | search / 1 MiB | seconds | variation / its bound |")
    print("|:--|--:|--:|--:|--:|--:|")
    for path in sorted(arguments.folder.glob("*.csv")):
        buffers = read_problem(path)
        greedy, _ = measure(buffers, None, 0)
        height, seconds = measure(buffers, CAPACITY, arguments.seconds)
        other = variation(buffers)
        excess = measure(other, None, arguments.seconds)[0] / lower_bound(other)
        figures = f"{greedy / CAPACITY:.3f} | {height / CAPACITY:.3f} | {seconds:.2f} | {excess:.3f}"
        print(f"| {path.name.split('.')[0]} | {len(buffers)} | {figures} |", flush=True)

    buffers = random_problem(10_000)
    height, seconds = measure(buffers, None, arguments.seconds)
    print(f"\n10,000 random buffers: {height / lower_bound(buffers):.3f} of the bound in {seconds:.2f} s")


if __name__ == "__main__":
    main()
