"""Prints each model's arena, or what a memory limit costs it in time and saves in memory."""

import argparse
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import heddle
from models import MODELS, Arrays, Export, sample_inputs
from timing import time_in_turns

MEBIBYTE = 1 << 20
# A child starts with its parent's peak, so a small process must start it.
PRINT_PEAK = (
    "import os, sys; print(os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)[2][2])"
)


def arena_figures(module: heddle.Module) -> str:
    memory = module.report()["memory"]
    return f"{memory['arena_bytes'] / 1e6:.2f} | {memory['arena_bytes'] / memory['lower_bound_bytes']:.3f}"


def print_arenas(models: list[str]) -> None:
    """A training step gives the result and the gradient of every weight."""
    print("| model | arena MB | / lower bound | training step's arena MB | / lower bound |")
    print("|:--|--:|--:|--:|--:|")
    for name in models:
        path = Export(name).fetch()
        inference = arena_figures(heddle.compile(path))
        print(f"| {name} | {inference} | {arena_figures(heddle.compile(heddle.vjp(path)))} |", flush=True)


def peak_mebibytes(path: Path, inputs: Arrays) -> float:
    """The most memory that `heddle-run` has resident."""
    command = ["heddle-run", str(path)]
    for name, array in inputs.items():
        np.save(path.with_name(f"{name}.npy"), array)
        command += ["--input", f"{name}={path.with_name(name)}.npy"]
    output = subprocess.check_output([sys.executable, "-S", "-c", PRINT_PEAK, *command], text=True)
    return int(output.splitlines()[-1]) / 1024


def print_limit(name: str, batch: int, limit: str, rounds: int, folder: Path) -> None:
    inputs = {key: np.repeat(array, batch, axis=0) for key, array in sample_inputs(name).items()}
    model = Export(name if batch == 1 else f"{name}-dynamic").fetch()
    shapes = {key: array.shape for key, array in inputs.items()}
    variants = {"no limit": (None, True), limit: (limit, True), f"{limit}, no prefetch": (limit, False)}
    paths = [folder / f"{number}.heddle" for number in range(len(variants))]
    for path, (memory_limit, prefetch) in zip(paths, variants.values(), strict=True):
        heddle.compile(model, shapes=shapes, memory_limit=memory_limit, prefetch=prefetch).save(path)

    modules = [heddle.load(path) for path in paths]
    answers = [module.run(inputs) for module in modules]
    times = time_in_turns(*(partial(module.run, inputs) for module in modules), rounds=rounds)
    for label, path, module, answer, seconds in zip(variants, paths, modules, answers, times, strict=True):
        streamed = module.report()["memory"]["streamed_bytes"] / MEBIBYTE
        is_same = all(np.array_equal(answer[key], answers[0][key]) for key in answer)
        figures = f"{peak_mebibytes(path, inputs):.0f} | {streamed:.0f} | {1e3 * seconds:.0f}"
        print(
            f"| {name} | {batch} | {label} | {figures} | {seconds / times[0]:.2f} | {is_same} |", flush=True
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--limit", help="such as 128MiB; without it, prints the arenas")
    parser.add_argument("--batch", type=int, default=1, help="above 1, only for bert")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if arguments.limit is None:
        print_arenas(arguments.models)
        return
    print("| model | batch | plan | peak MiB | streamed MiB | ms | ratio | same bits |")
    print("|:--|--:|:--|--:|--:|--:|--:|:--|")
    for name in arguments.models:
        with tempfile.TemporaryDirectory() as folder:
            print_limit(name, arguments.batch, arguments.limit, arguments.rounds, Path(folder))


if __name__ == "__main__":
    main()
