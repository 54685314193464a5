"""Prints what ranges cost BERT-base, and how fast GPT-2 generates with its key-value cache as state."""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import heddle
from models import EXPORTERS, Arrays, Export, sample_inputs
from reference import TOLERANCE, Reference, relative_error
from timing import time_in_turns

OPSETS = {"dynamo": 20, "torchscript": 17}
PROMPT = [464, 3616, 286, 1204, 318, 284]
NEW_TOKENS = 64
MOST_TOKENS = 1024


def saved_and_loaded(module: heddle.Module) -> heddle.Module:
    with tempfile.TemporaryDirectory() as folder:
        module.save(Path(folder) / "model.heddle")
        return heddle.load(Path(folder) / "model.heddle")


def compare_ranges(exporter: str, threads: int, rounds: int) -> bool:
    path = Export("bert-dynamic", exporter, OPSETS[exporter]).fetch()
    inputs = sample_inputs("bert")
    shapes = dict.fromkeys(inputs, (1, "tokens"))
    fixed = heddle.compile(path, shapes=shapes, dims={"tokens": 128})
    ranged = saved_and_loaded(heddle.compile(path, shapes=shapes, dims={"tokens": (1, 512)}))
    fixed_seconds, ranged_seconds = time_in_turns(
        *(partial(module.run, inputs, threads=threads) for module in (fixed, ranged)), rounds=rounds
    )
    reference = Reference(path, threads)
    samples = [
        {name: np.resize(array, (1, size)) for name, array in inputs.items()} for size in (1, 37, 128, 512)
    ]
    error = max(relative_error(ranged.run(sample), reference.run(sample)) for sample in samples)
    print(
        f"BERT-base at 128 tokens: {1e3 * fixed_seconds:.1f} ms fixed, "
        f"{1e3 * ranged_seconds:.1f} ms for 1..512, "
        f"{ranged_seconds / fixed_seconds:.2f}x the time; error {error:.1e} from 1 to 512"
    )
    return error <= TOLERANCE


def generate(step: Callable[[Arrays], Arrays]) -> list[int]:
    tokens = list(PROMPT)
    fresh = PROMPT
    for _ in range(NEW_TOKENS):
        logits = step(
            {"input_ids": np.array([fresh]), "attention_mask": np.ones((1, len(tokens)), np.int64)}
        )["logits"]
        fresh = [int(logits[0, -1].argmax())]
        tokens += fresh
    return tokens[len(PROMPT) :]


def compare_generation(exporter: str, threads: int, rounds: int) -> bool:
    export = Export("gpt2-cache", exporter, OPSETS[exporter])
    empty = {
        name: array[:1, :, :0] for name, array in export.example_inputs().items() if name.startswith("past.")
    }
    module = heddle.compile(
        export.fetch(),
        shapes={
            "input_ids": (1, "seq"),
            "attention_mask": (1, "past + seq"),
            **dict.fromkeys(empty, (1, 12, "past", 64)),
        },
        dims={"seq": (1, MOST_TOKENS // 2), "past": (0, MOST_TOKENS // 2)},
        state={"present.*": "past.*"},
    )
    context = saved_and_loaded(module).context(threads=threads)
    reference = Reference(export.fetch(), threads)

    def ours() -> list[int]:
        context.reset()
        return generate(context.run)

    def theirs() -> list[int]:
        cache = dict(empty)

        def step(inputs: Arrays) -> Arrays:
            outputs = reference.run(inputs | cache)
            cache.update({name: outputs[name.replace("past", "present")] for name in cache})
            return outputs

        return generate(step)

    are_same = ours() == theirs()
    our_rate, their_rate = (NEW_TOKENS / seconds for seconds in time_in_turns(ours, theirs, rounds=rounds))
    print(
        f"GPT-2, {NEW_TOKENS} greedy tokens: {our_rate:.1f} a second, ONNX Runtime {their_rate:.1f}, "
        f"{our_rate / their_rate:.2f}x; the tokens {'are the same' if are_same else 'DIFFER'}"
    )
    return are_same


def main() -> int:
    comparisons = {"bert": compare_ranges, "gpt2": compare_generation}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=comparisons, default=comparisons)
    parser.add_argument("--exporter", choices=EXPORTERS, default=Export.exporter)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3, help="turns for each side")
    arguments = parser.parse_args()
    results = [
        comparisons[name](arguments.exporter, arguments.threads, arguments.rounds)
        for name in arguments.models
    ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
