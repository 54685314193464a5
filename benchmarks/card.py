"""Compiles each model for a card, into a folder that card_runner.py times on a machine with no compiler."""

import argparse
import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

import heddle
from models import MODELS, Export, sample_inputs
from reference import Reference

# A prime, so that no two rows of a weight are alike.
PERIOD = 16_411
KEPT_ELEMENTS = 4096
TRANSFORMER_DEVIATION = 0.02
C_LIBRARY = Path(__file__).resolve().parents[1] / "build" / "src" / "c_api" / "libheddle_c.so"


def repeat_weights(model: onnx.ModelProto) -> None:
    """Fills the large weights from one short random sequence, so that gigabytes of modules compress."""
    sequence = np.random.default_rng(0).standard_normal(PERIOD, dtype=np.float32)
    for number, tensor in enumerate(model.graph.initializer):
        shape = tuple(tensor.dims)
        is_filter = len(shape) == 4 and shape[0] > 1
        if tensor.data_type != onnx.TensorProto.FLOAT or np.prod(shape) < PERIOD:
            continue
        if is_filter or len(shape) == 2:
            deviation = np.prod(shape[1:]) ** -0.5 if is_filter else TRANSFORMER_DEVIATION
            values = np.resize(np.roll(sequence, 97 * number) * np.float32(deviation), shape)
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))


def add_model(name: str, batch: int, arguments: argparse.Namespace) -> list[dict[str, object]]:
    model = onnx.load(Export(name, batch=batch).fetch())
    repeat_weights(model)
    cases: list[dict[str, object]] = []
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        onnx.save(model, file.name)
        (output,) = Reference(Path(file.name), threads=0).run(sample_inputs(name, "padded", batch)).values()
        places = np.random.default_rng(0).integers(output.size, size=KEPT_ELEMENTS)
        np.savez(arguments.folder / f"{name}-{batch}.npz", places=places, values=output.flat[places])
        for precision in arguments.precisions:
            module = heddle.compile(file.name, target=arguments.target, precision=precision)
            module.save(arguments.folder / f"{name}-{batch}-{precision}.heddle", strip=True)
            cases.append({"model": name, "batch": batch, "precision": precision})
    return cases


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--target", default="cuda:sm_90")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 8])
    parser.add_argument(
        "--precisions", nargs="+", choices=["f32", "tf32", "f16", "bf16"], default=["f32", "f16"]
    )
    arguments = parser.parse_args()

    arguments.folder.mkdir(parents=True, exist_ok=True)
    cases = [
        case
        for name in arguments.models
        for batch in arguments.batches
        for case in add_model(name, batch, arguments)
    ]
    (arguments.folder / "cases.json").write_text(json.dumps(cases))
    shutil.copy(C_LIBRARY, arguments.folder)
    print(f"On the runner: python3 benchmarks/card_runner.py {arguments.folder}")


if __name__ == "__main__":
    main()
