"""Prints the error of every weight gradient against PyTorch, and the time of forward plus backward."""

import argparse
import copy
import os
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import torchvision

import heddle
from export import LOADERS
from models import CACHE, COMMON_VOCABULARY, IMAGE_SHAPE, TOKENS_SHAPE, Arrays
from timing import time_in_turns
from zoo import Specimen, published, randomize

TOLERANCE = 1e-3
# A gradient that is 0 in exact arithmetic, as that of a bias on attention's keys, is all rounding error. So
# no error is measured against less than this share of the model's largest gradient.
NOISE_FLOOR = 1e-4


def resnet18(batch: int, batch_statistics: bool) -> Specimen:
    model = randomize(torchvision.models.resnet18()).train(batch_statistics)
    return Specimen(model, {"pixel_values": torch.randn(batch, *IMAGE_SHAPE[1:])}, ["logits"])


def minilm(batch: int) -> Specimen:
    shape = (batch, TOKENS_SHAPE[1])
    lengths = torch.linspace(shape[1], shape[1] // 2, batch)
    inputs = {
        "input_ids": torch.randint(COMMON_VOCABULARY, shape),
        "attention_mask": (torch.arange(shape[1]) < lengths[:, None]).long(),
        "token_type_ids": torch.randint(2, shape),
    }
    specimen = published(LOADERS["minilm"](), inputs, "last_hidden_state")
    specimen.model.eval()  # Dropout's draws would differ between the two sides.
    return specimen


MODELS: dict[str, Callable[[int], Specimen]] = {
    "resnet18": lambda batch: resnet18(batch, batch_statistics=True),
    "resnet18-eval": lambda batch: resnet18(batch, batch_statistics=False),
    "minilm": minilm,
}


def exported(specimen: Specimen, path: Path) -> Path:
    """Nothing is folded, so that each weight keeps its name and shape."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        torch.onnx.export(
            specimen.model,
            tuple(specimen.inputs.values()),
            str(path.with_suffix(".part")),
            input_names=list(specimen.inputs),
            output_names=specimen.output_names,
            opset_version=17,
            dynamo=False,
            do_constant_folding=False,
            training=torch.onnx.TrainingMode.PRESERVE,
        )
        path.with_suffix(".part").replace(path)
    return path


def run_pytorch(specimen: Specimen, cotangent: torch.Tensor | None = None) -> Arrays:
    """The gradients, or with no cotangent, the result."""
    result = specimen.model(*specimen.inputs.values())
    result = result[0] if isinstance(result, tuple) else result
    if cotangent is None:
        return {specimen.output_names[0]: result.detach().numpy()}
    weights = dict(specimen.model.named_parameters())
    gradients = torch.autograd.grad(result, list(weights.values()), cotangent)
    return {f"{name}.grad": gradient.numpy() for name, gradient in zip(weights, gradients, strict=True)}


def worst_error(actual: Arrays, expected: Arrays) -> float:
    """The relative L2 error of the worst gradient."""
    norms = {name: np.linalg.norm(np.float64(wanted)) for name, wanted in expected.items()}
    floor = NOISE_FLOOR * max(norms.values())
    errors = [np.linalg.norm(actual[name] - expected[name]) / max(norms[name], floor) for name in expected]
    return float(np.max(errors))


def widened(specimen: Specimen) -> Specimen:
    inputs = {name: x.double() if x.is_floating_point() else x for name, x in specimen.inputs.items()}
    return Specimen(copy.deepcopy(specimen.model).double(), inputs, specimen.output_names)


def compile_gradients(specimen: Specimen, path: Path) -> heddle.Module:
    weights = [name for name, _ in specimen.model.named_parameters()]
    return heddle.compile(heddle.vjp(exported(specimen, path), weights))


def inputs_of(specimen: Specimen, cotangent: torch.Tensor) -> Arrays:
    tensors = {**specimen.inputs, f"{specimen.output_names[0]}.cotangent": cotangent}
    return {name: tensor.numpy() for name, tensor in tensors.items()}


def compare(name: str, batch: int, threads: int, rounds: int) -> bool:
    torch.manual_seed(0)
    specimen = MODELS[name](batch)
    path = exported(specimen, CACHE / f"{name}-training-batch{batch}.onnx")
    start = time.perf_counter()
    context = compile_gradients(specimen, path).context(threads=threads)
    compile_seconds = time.perf_counter() - start

    [result] = run_pytorch(specimen).values()
    cotangent = torch.randn(result.shape, generator=torch.Generator().manual_seed(1))
    inputs, expected = inputs_of(specimen, cotangent), run_pytorch(specimen, cotangent)
    error = worst_error(context.run(inputs), expected)
    row = f"| {name:<13} | {len(expected):7} | {compile_seconds:9.1f} | {error:7.1e} |"
    if rounds > 0:
        ours, theirs = time_in_turns(
            lambda: context.run(inputs), lambda: run_pytorch(specimen, cotangent), rounds=rounds
        )
        row += f" {1e3 * ours:9.1f} | {1e3 * theirs:10.1f} | {theirs / ours:4.2f}x |"
    print(row, flush=True)
    if error <= TOLERANCE:
        return True

    # Rounding can flip a ReLU whose input is nearly 0, which moves a gradient by about the tolerance. Then
    # only float64 can tell whether the derivatives are right.
    wide, cotangent = widened(specimen), cotangent.double()
    exact = run_pytorch(wide, cotangent)
    module = compile_gradients(wide, path.with_stem(f"{path.stem}-float64"))
    wide_error = worst_error(module.run(inputs_of(wide, cotangent), threads=threads), exact)
    own_error = worst_error(expected, exact)
    print(
        f"{name} in float64: {wide_error:.1e}; PyTorch's float32 against it: {own_error:.1e}", file=sys.stderr
    )
    return wide_error <= TOLERANCE and error <= max(TOLERANCE, 3 * own_error)


def set_up(description: str | None, default_models: list[str]) -> argparse.Namespace:
    """Reads the command line, and readies PyTorch for it."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=default_models)
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3, help="turns for each side; 0 times nothing")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(arguments.threads)
    return arguments


def main() -> int:
    arguments = set_up(__doc__, list(MODELS))
    print(f"float32, batch {arguments.batch}, {arguments.threads} threads\n")
    print("| model         | weights | compile s |   error | Heddle ms | PyTorch ms | speed |")
    print("|:--------------|--------:|----------:|--------:|----------:|-----------:|------:|")
    passed = [
        compare(name, arguments.batch, arguments.threads, arguments.rounds) for name in arguments.models
    ]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
