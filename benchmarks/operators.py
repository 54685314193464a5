"""Times the operators that sort, scan or scatter against ONNX Runtime, at the sizes of real models."""

import argparse
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper

import heddle
from reference import TOLERANCE, Reference, relative_error
from timing import time_in_turns

# A description, the node in ONNX's text form, and its inputs. Lists among them are constants.
Workload = tuple[str, str, dict[str, Any]]


def workloads() -> Iterator[Workload]:
    random = np.random.default_rng(0)

    def real(*shape: int) -> NDArray[np.float32]:
        return random.random(shape, dtype=np.float32)

    yield "TopK, 50 of 8 x 50,257", "y, i = TopK(x, k)", {"x": real(8, 50_257), "k": [50]}
    yield "TopK, 1,000 of 200,000", "y, i = TopK(x, k)", {"x": real(200_000), "k": [1000]}
    yield "TopK, all of 8 x 50,257", "y, i = TopK(x, k)", {"x": real(8, 50_257), "k": [50_257]}
    yield "TopK, 2 of 4,096 x 64", "y, i = TopK(x, k)", {"x": real(4096, 64), "k": [2]}
    yield "CumSum, 8 x 50,257", "y = CumSum(x, axis)", {"x": real(8, 50_257), "axis": [1]}
    yield "CumSum, down 512 x 768", "y = CumSum(x, axis)", {"x": real(512, 768), "axis": [0]}
    yield "NonZero, 1,000 x 1,000", "y = NonZero(x)", {"x": real(1000, 1000) < 0.1}
    yield "Unique, 100,000", "y = Unique(x)", {"x": random.integers(30_000, size=100_000)}
    corners = real(1, 5000, 2) * 600
    boxes = {"boxes": np.concatenate([corners, corners + 20 + real(1, 5000, 2) * 80], axis=2)}
    limits = {"most": [1000], "overlap": np.array([0.5], np.float32)}
    node = "y = NonMaxSuppression(boxes, scores, most, overlap)"
    yield "NonMaxSuppression, 5,000 boxes", node, boxes | {"scores": real(1, 1, 5000)} | limits
    places = random.permuted(np.tile(np.arange(50_257), (8, 1)), axis=1)
    node = "y = ScatterElements<axis = 1>(x, i, u)"
    yield "ScatterElements, 8 x 50,257", node, {"x": real(8, 50_257), "i": places, "u": real(8, 50_257)}
    edges = {"x": real(10_000, 64), "i": random.integers(10_000, size=(100_000, 1)), "u": real(100_000, 64)}
    yield "ScatterND, adding 100,000 rows of 64", 'y = ScatterND<reduction = "add">(x, i, u)', edges


def model_of(node: str, operands: dict[str, Any]) -> onnx.ModelProto:
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 20]> g () => () {{ {node} }}')
    model.graph.output.append(helper.make_empty_tensor_value_info("y"))
    for name, x in operands.items():
        if isinstance(x, list):
            model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(x), name))
        else:
            dtype = helper.np_dtype_to_tensor_dtype(x.dtype)
            model.graph.input.append(helper.make_tensor_value_info(name, dtype, x.shape))
    return model


def compare(workload: Workload, threads: int, rounds: int) -> bool:
    description, node, operands = workload
    inputs = {name: x for name, x in operands.items() if not isinstance(x, list)}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.onnx"
        onnx.save(model_of(node, operands), path)
        context, reference = heddle.compile(path).context(threads=threads), Reference(path, threads)
        expected = Reference(path, 1).run(inputs)  # On several threads, its ScatterND loses updates.
    ours, theirs = time_in_turns(lambda: context.run(inputs), lambda: reference.run(inputs), rounds=rounds)
    print(
        f"| {description:<36} | {1e3 * ours:9.2f} | {1e3 * theirs:6.2f} | {theirs / ours:4.2f}x |", flush=True
    )
    return relative_error(context.run(inputs), expected) <= TOLERANCE


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3, help="turns for each side")
    arguments = parser.parse_args()
    print(f"| {'operator':<36} | Heddle ms | ORT ms | speed |")
    print(f"|:{'-' * 37}|----------:|-------:|------:|")
    results = [compare(workload, arguments.threads, arguments.rounds) for workload in workloads()]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
