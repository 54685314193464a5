"""Prints how tightly and how quickly `heddle.plan_memory` packs buffers.

Give it the folder of google/minimalloc's "challenging" problems. It also generates problems of their size,
and solves those with no capacity to aim at.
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


def altered(buffers: Buffers, random: np.random.Generator) -> Buffers:
    """Time runs backwards, a few buffers are gone, and the others shrink by up to 3%."""
    kept = [buffer for buffer in buffers if random.random() > 0.03]
    return [(-end, -start, int(size * random.uniform(0.97, 1))) for start, end, size in kept]


def carved(count: int, random: np.random.Generator) -> Buffers:
    """A square is cut up, and one piece in twenty is gone."""
    pieces = [(0, 1024, 1024)]
    while len(pieces) < count:
        areas = np.array([(end - start - 1) * (size - 1) for start, end, size in pieces])
        start, end, size = pieces.pop(random.choice(len(pieces), p=areas / areas.sum()))
        if random.random() < 0.5:
            cut = int(random.integers(start + 1, end))
            pieces += [(start, cut, size), (cut, end, size)]
        else:
            cut = int(random.integers(1, size))
            pieces += [(start, end, cut), (start, end, size - cut)]
    return [pieces[i] for i in random.permutation(count)[count // 20 :]]


def crammed(count: int, random: np.random.Generator) -> Buffers:
    """Random buffers are added as long as the load stays within 1024. No plan may be that low."""
    load = np.zeros(2000, dtype=np.int64)
    buffers: Buffers = []
    while len(buffers) < count:
        start, size = int(random.integers(1000)), int(random.geometric(1 / 40))
        end = start + int(random.geometric(1 / 100))
        if load[start:end].max() + size <= 1024:
            load[start:end] += size
            buffers.append((start, end, size))
    return buffers


def scattered(count: int, longest: int, random: np.random.Generator) -> Buffers:
    starts, lives, sizes = (random.integers(1, most, count).tolist() for most in (count, longest, 100))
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
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()

    problems = [read_problem(path) for path in sorted(arguments.folder.glob("*.csv"))]
    random = np.random.default_rng(arguments.seed)
    counts = 150, 250, 350, 450
    families = {
        "minimalloc": (problems, CAPACITY),
        "altered": ([altered(buffers, random) for buffers in problems[::3]], None),
        "carved": ([carved(count, random) for count in counts], None),
        "crammed": ([crammed(count, random) for count in counts], None),
        "scattered": ([scattered(10_000, longest, random) for longest in (50, 1000, 10_000)], None),
    }
    print("The worst of each family. Heights are over the capacity, or else over the lower bound.\n")
    print("| family | problems | most buffers | height, heuristic | height, search | seconds |")
    print("|:--|--:|--:|--:|--:|--:|")
    for name, (family, capacity) in families.items():
        rows = []
        for buffers in family:
            unit = capacity or lower_bound(buffers)
            height, seconds = measure(buffers, capacity, arguments.seconds)
            rows.append((len(buffers), measure(buffers, None, 0)[0] / unit, height / unit, seconds))
        count, heuristic, search, seconds = np.max(rows, axis=0)
        figures = f"{count:.0f} | {heuristic:.3f} | {search:.3f} | {seconds:.2f}"
        print(f"| {name} | {len(family)} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
