"""Prints Heddle's latency beside ONNX Runtime's, and the share of the machine's peak that each reaches."""

import argparse
import math
import os
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

import heddle
from models import CACHE, EXPORTERS, MODELS, OPSETS, Arrays, Export, sample_inputs
from reference import TOLERANCE, Reference, relative_error
from timing import PAUSE_SECONDS, take_turn

MATMUL = """
<ir_version: 9, opset_import: ["" : 20]>
matmul (float[1024, 1024] a, float[1024, 1024] b) => (float[1024, 1024] c) { c = MatMul(a, b) }
"""


@dataclass(frozen=True)
class Workload:
    path: Path
    inputs: Arrays
    flops: int


@dataclass(frozen=True)
class Result:
    seconds: float
    reference_seconds: float
    peak_flops_per_second: float
    error: float

    @property
    def speed(self) -> float:
        return self.reference_seconds / self.seconds


def multiply_add_flops(path: Path) -> int:
    """Of convolutions and matrix products, counted in the model so that both sides are credited alike."""
    graph = onnx.load(path, load_external_data=False).graph
    shapes: dict[str, list[int]] = {weight.name: list(weight.dims) for weight in graph.initializer}
    for value in (*graph.input, *graph.value_info, *graph.output):
        shapes[value.name] = [dim.dim_value for dim in value.type.tensor_type.shape.dim]

    def terms_per_result(node: onnx.NodeProto) -> int:
        if node.op_type == "Conv":
            return math.prod(shapes[node.input[1]][1:])
        is_transposed = any(attribute.name == "transA" and attribute.i for attribute in node.attribute)
        return shapes[node.input[0]][0 if is_transposed else -1]

    products = (node for node in graph.node if node.op_type in ("Conv", "Gemm", "MatMul"))
    return sum(2 * math.prod(shapes[node.output[0]]) * terms_per_result(node) for node in products)


def matmul_workload() -> Workload:
    path = CACHE / "matmul.onnx"
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(onnx.parser.parse_model(MATMUL), path)
    a, b = np.random.default_rng(0).standard_normal((2, 1024, 1024), dtype=np.float32)
    return Workload(path, {"a": a, "b": b}, multiply_add_flops(path))


def model_workload(export: Export) -> Workload:
    # Only the dynamo exporter records the shape of every value.
    flops = multiply_add_flops(Export(export.model, "dynamo").fetch())
    return Workload(export.fetch(), sample_inputs(export.model), flops)


def measure_peak(threads: int) -> float:
    time.sleep(PAUSE_SECONDS)
    return 1e9 * float(subprocess.check_output(["multiply-add-peak", str(threads)]))


def measure(workload: Workload, threads: int, rounds: int) -> Result:
    """The sides and the peak take turns, since the machine's speed drifts."""
    module = heddle.compile(workload.path)
    reference = Reference(workload.path, threads)
    samples = [
        (
            take_turn(lambda: module.run(workload.inputs, threads=threads)),
            take_turn(lambda: reference.run(workload.inputs)),
            measure_peak(threads),
        )
        for _ in range(rounds)
    ]
    seconds, reference_seconds, peak = map(statistics.median, zip(*samples, strict=True))
    error = relative_error(module.run(workload.inputs), reference.run(workload.inputs))
    return Result(seconds, reference_seconds, peak, error)


def format_row(name: str, flops: int, result: Result) -> str:
    ideal_seconds = flops / result.peak_flops_per_second
    return (
        f"| {name:<11} | {flops / 1e9:5.1f} | {result.peak_flops_per_second / 1e9:12.0f} "
        f"| {1e3 * result.seconds:9.2f} | {ideal_seconds / result.seconds:7.0%} "
        f"| {1e3 * result.reference_seconds:7.2f} | {ideal_seconds / result.reference_seconds:7.0%} "
        f"| {result.speed:5.2f}x | {result.error:7.1e} |"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=[*MODELS, "matmul"], default=[*MODELS, "matmul"])
    parser.add_argument("--exporter", choices=EXPORTERS, default=Export.exporter)
    parser.add_argument("--opset", type=int, choices=OPSETS, default=Export.opset)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=5, help="turns for each side")
    arguments = parser.parse_args()
    workloads = {
        name: model_workload(Export(name, arguments.exporter, arguments.opset))
        if name in MODELS
        else matmul_workload()
        for name in arguments.models
    }

    print(f"float32, batch 1, {arguments.threads} threads, {arguments.exporter} opset {arguments.opset}\n")
    print(
        "| model       | GFLOP | peak GFLOP/s | Heddle ms | of peak |  ORT ms | of peak |  speed |   error |"
    )
    print(
        "|:------------|------:|-------------:|----------:|--------:|--------:|--------:|-------:|--------:|"
    )
    results = {}
    for name, workload in workloads.items():
        results[name] = measure(workload, arguments.threads, arguments.rounds)
        print(format_row(name, workload.flops, results[name]), flush=True)

    if speeds := [result.speed for name, result in results.items() if name in MODELS]:
        mean = statistics.geometric_mean(speeds)
        print(f"\nSpeed over the {len(speeds)} models: geometric mean {mean:.2f}x, least {min(speeds):.2f}x")
    return 0 if all(result.error <= TOLERANCE for result in results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
