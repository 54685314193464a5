"""Prints the arena and time of a whole training step, with and without recomputation, beside PyTorch's."""

import functools
import sys

import numpy as np
import torch

import heddle
from models import CACHE
from timing import time_in_turns
from training import MODELS, TOLERANCE, exported, set_up
from zoo import Specimen

STEPS, RATE, MOMENTUM = 3, 1e-4, 0.9


class WithLoss(torch.nn.Module):
    """The cross entropy of a model's result, with its last axis as the classes."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model
        self.training = model.training

    def forward(self, labels: torch.Tensor, *inputs: torch.Tensor) -> torch.Tensor:
        result = self.model(*inputs)
        scores = result[0] if isinstance(result, tuple) else result
        return torch.nn.functional.cross_entropy(scores.flatten(0, -2), labels.flatten())


def compare(name: str, batch: int, threads: int, rounds: int) -> bool:
    torch.manual_seed(0)
    plain = MODELS[name](batch)
    labels = torch.randint(100, plain.inputs.get("input_ids", torch.empty(batch)).shape)
    model, tensors = WithLoss(plain.model), {"labels": labels} | plain.inputs
    path = exported(Specimen(model, tensors, ["loss"]), CACHE / f"{name}-loss-batch{batch}.onnx")
    optimizer = torch.optim.SGD(model.parameters(), RATE, MOMENTUM)

    def step_in_pytorch() -> float:
        optimizer.zero_grad()
        loss = model(*tensors.values())
        loss.backward()
        optimizer.step()
        return float(loss)

    expected = np.array([step_in_pytorch() for _ in range(STEPS)])
    inputs = {key: tensor.numpy() for key, tensor in tensors.items()}
    worst = 0.0
    for recompute in False, True:
        module = heddle.compile(heddle.train(path, heddle.SGD(RATE, MOMENTUM), recompute=recompute))
        step = functools.partial(module.context(threads=threads).run, inputs)
        error = float(np.abs([step()["loss"] for _ in range(STEPS)] / expected - 1).max())
        worst = float(np.maximum(worst, error))
        arena = module.report()["memory"]["arena_bytes"] / 2**20
        row = f"| {name:<13} | {'yes' if recompute else 'no':<9} | {arena:9.1f} | {error:10.1e} |"
        if rounds > 0:
            ours, theirs = time_in_turns(step, step_in_pytorch, rounds=rounds)
            row += f" {1e3 * ours:9.1f} | {1e3 * theirs:10.1f} |"
        print(row, flush=True)
    return worst <= TOLERANCE


def main() -> int:
    arguments = set_up(__doc__, ["resnet18", "minilm"])
    print(f"float32, SGD with momentum, batch {arguments.batch}, {arguments.threads} threads\n")
    print("| model         | recompute | arena MiB | loss error | Heddle ms | PyTorch ms |")
    print("|:--------------|:----------|----------:|-----------:|----------:|-----------:|")
    passed = [
        compare(name, arguments.batch, arguments.threads, arguments.rounds) for name in arguments.models
    ]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
