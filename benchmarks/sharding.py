"""Prints what sharding gives: tensor-parallel BERT, data-parallel ResNet-50, and the cost of a large mesh."""

import argparse
import json
import math
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

import heddle
from models import IMAGE_SHAPE, Arrays, Export, sample_inputs
from reference import Reference, relative_error

COLUMNS, ROWS = '[{}, {"model"}]', '[{"model"}, {}]'
# Query, key, value and attention output, then the two halves of the feed-forward network.
MEGATRON_LAYER = (COLUMNS, COLUMNS, COLUMNS, ROWS, COLUMNS, ROWS)
MPIRUN = ("mpirun", "--allow-run-as-root", "--oversubscribe")
RUNS = 8
ROUNDS = 3


def peak_resident_bytes() -> int:
    """Unlike `getrusage`, this leaves out what the parent process held."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) * 1024


class Figures(NamedTuple):
    seconds: float
    resident_bytes: int


def run_rank(folder: Path) -> None:
    """What each process of a job does. The first leaves its outputs and its figures in the folder."""
    module = heddle.load(folder / "model.heddle")
    inputs = dict(np.load(folder / "inputs.npz"))
    context = module.context(threads=1)
    outputs = context.run(inputs)
    samples = []
    for _ in range(RUNS):
        start = time.perf_counter()
        context.run(inputs)
        samples.append(time.perf_counter() - start)
    if module.rank == 0:
        np.savez(folder / "outputs.npz", allow_pickle=False, **outputs)
        (folder / "figures.json").write_text(json.dumps([min(samples), peak_resident_bytes()]))


class Job:
    """A module and its inputs, saved for processes with one thread each."""

    def __init__(self, module: heddle.Module, inputs: Arrays, ranks: int, parent: Path) -> None:
        self.folder, self.ranks = Path(tempfile.mkdtemp(dir=parent)), ranks
        module.save(self.folder / "model.heddle")
        np.savez(self.folder / "inputs.npz", allow_pickle=False, **inputs)

    def run(self) -> Figures:
        launcher = (*MPIRUN, "-np", str(self.ranks)) if self.ranks > 1 else ()
        subprocess.run([*launcher, sys.executable, __file__, "--rank-of", self.folder], check=True)
        return Figures(*json.loads((self.folder / "figures.json").read_text()))

    def outputs(self) -> Arrays:
        return dict(np.load(self.folder / "outputs.npz"))


def megatron(scratch: Path) -> None:
    path = Export("bert").fetch()
    graph = onnx.load(path, load_external_data=False).graph
    sizes = {weight.name: 4 * math.prod(weight.dims) for weight in graph.initializer}
    # The exporter transposes these weights and drops their names, but keeps their order.
    weights = [node.input[1] for node in graph.node if node.op_type == "MatMul" and node.input[1] in sizes]
    layers = len(weights) // len(MEGATRON_LAYER)
    shardings = dict(zip(weights, MEGATRON_LAYER * layers, strict=True))
    sharded = sum(sizes[name] for name in weights)
    inputs = sample_inputs("bert", "padded")
    expected = Reference(path, threads=1).run(inputs)

    total = sum(sizes.values())
    print(f"BERT-base, {layers} layers: {sharded / 1e6:.1f} of {total / 1e6:.1f} MB are annotated\n")
    print("| ranks | collectives   | weights MB on a rank | resident MB | relative error |")
    print("|------:|:--------------|---------------------:|------------:|---------------:|")
    for ranks in (1, 2, 4):
        module = heddle.compile(path, mesh={"model": ranks}, shardings=shardings)
        report = module.report()
        kinds = Counter(collective["kind"] for collective in report["collectives"])
        job = Job(module, inputs, ranks, scratch)
        resident_bytes = job.run().resident_bytes
        print(
            f"| {ranks:5} | {', '.join(f'{n} {kind}' for kind, n in kinds.items()) or 'none':13} "
            f"| {report['memory']['weight_bytes'] / 1e6:20.1f} "
            f"| {resident_bytes / 1e6:11.0f} | {relative_error(job.outputs(), expected):14.1e} |"
        )


def with_batch(model: onnx.ModelProto, batch: int) -> onnx.ModelProto:
    """ResNet-50 is exported for one image, which shows in its declared shapes and in its one Reshape."""
    graph = model.graph
    del graph.value_info[:]
    for value in (*graph.input, *graph.output):
        value.type.tensor_type.shape.dim[0].dim_value = batch
    (reshape,) = (node for node in graph.node if node.op_type == "Reshape")
    reshape.input[1] = "batch_shape"
    graph.initializer.append(numpy_helper.from_array(np.array([batch, -1], np.int64), "batch_shape"))
    return model


def data_parallel(scratch: Path, batch: int = 4) -> None:
    graph = heddle.from_onnx(with_batch(onnx.load(Export("resnet50").fetch()), batch))
    inputs = {"pixel_values": np.random.default_rng(0).standard_normal((batch, *IMAGE_SHAPE[1:]), np.float32)}
    module = heddle.compile(graph, mesh={"data": 2}, shardings={"pixel_values": '[{"data"}, {}, {}, {}]'})
    jobs = Job(heddle.compile(graph), inputs, 1, scratch), Job(module, inputs, 2, scratch)
    rounds = [[job.run().seconds for job in jobs] for _ in range(ROUNDS)]
    # The best times, since other load on the machine delays two ranks if it delays either.
    one, two = (min(turns) for turns in zip(*rounds, strict=True))
    print(
        f"ResNet-50, {batch} images: {one * 1e3:.0f} ms on one rank and {two * 1e3:.0f} ms on two, "
        f"{one / two:.2f}x as fast, with {len(module.report()['collectives'])} collectives "
        f"and a relative difference of {relative_error(jobs[1].outputs(), jobs[0].outputs()):.1e}"
    )


def deep_network(layers: int) -> onnx.ModelProto:
    """Residual feed-forward layers of five nodes each. The weights are inputs."""
    shapes: dict[str, tuple[int, ...]] = {"x": (512, 256)}
    nodes, x = [], "x"
    for n in range(layers):
        shapes |= {f"up.{n}": (256, 1024), f"bias.{n}": (1024,), f"down.{n}": (1024, 256)}
        nodes += [
            helper.make_node("MatMul", [x, f"up.{n}"], [f"wide.{n}"]),
            helper.make_node("Add", [f"wide.{n}", f"bias.{n}"], [f"shifted.{n}"]),
            helper.make_node("Relu", [f"shifted.{n}"], [f"active.{n}"]),
            helper.make_node("MatMul", [f"active.{n}", f"down.{n}"], [f"narrow.{n}"]),
            helper.make_node("Add", [f"narrow.{n}", x], [x := f"x.{n}"]),
        ]
    inputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in shapes.items()]
    graph = helper.make_graph(
        nodes, "deep", inputs, [helper.make_tensor_value_info(x, TensorProto.FLOAT, None)]
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)])


def scale(scratch: Path, layers: int = 4000) -> None:
    graph = heddle.from_onnx(deep_network(layers))
    mesh = {"data": 8, "fsdp": 8, "model": 8}
    shardings = {
        "x": '[{"data", "fsdp"}, {}]',
        "up.*": '[{"fsdp"}, {"model"}]',
        "down.*": '[{"model"}, {"fsdp"}]',
    }
    start = time.perf_counter()
    module = heddle.compile(graph, mesh=mesh, shardings=shardings, dump_dir=scratch)
    total = time.perf_counter() - start
    # Each dump is written as its step ends, so this also counts checking and printing the partitioned graph.
    imported, partitioned = (
        next(scratch.glob(f"*{step}.relay")).stat().st_mtime for step in ("imported", "partitioned")
    )
    print(
        f"{5 * layers} nodes on {math.prod(mesh.values())} devices: "
        f"{partitioned - imported:.1f} s to propagate and partition, {total:.1f} s to compile, "
        f"{len(module.report()['collectives'])} collectives"
    )


def main() -> None:
    parts = {"megatron": megatron, "data-parallel": data_parallel, "scale": scale}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--rank-of", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.rank_of:
        run_rank(arguments.rank_of)
        return
    for part in arguments.parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[part](Path(scratch))
        print()


if __name__ == "__main__":
    main()
