"""Tunes a small network, resumes the session, and compiles with what it found.

python tutorials/tuning.py [SECONDS]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

import heddle

SECONDS = float(sys.argv[1]) if len(sys.argv) > 1 else 20
random = np.random.default_rng(0)


def network(blocks: int) -> onnx.ModelProto:
    """Each block widens the channels, filters each on its own, and narrows them again."""
    nodes = "".join(
        f"""wide{i} = Conv(x{i}, widen{i}) active{i} = Relu(wide{i})
            filtered{i} = Conv<group = 96, pads = [1, 1, 1, 1]>(active{i}, filter{i})
            x{i + 1} = Conv(filtered{i}, narrow{i}) """
        for i in range(blocks)
    )
    model = onnx.parser.parse_model(
        f"""<ir_version: 9, opset_import: ["" : 20]>
        network (float[1, 24, 56, 56] x0) => (float[1, 24, 56, 56] x{blocks}) {{ {nodes} }}"""
    )
    shapes = {"widen": (96, 24, 1, 1), "filter": (96, 1, 3, 3), "narrow": (24, 96, 1, 1)}
    for i in range(blocks):
        for name, shape in shapes.items():
            weight = random.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))
            model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(weight), f"{name}{i}"))
    return model


model = network(blocks=3)
with tempfile.TemporaryDirectory() as folder:
    database = Path(folder) / "tuning.db"

    # A session profiles the model, and shares its budget among the distinct kernels by what each could gain.
    # In its closing table, "choices" are the parameters of a kernel's rule that beat their defaults.
    heddle.tune(model, budget_seconds=SECONDS, tuning_db=database)

    # Every result was stored as it came, so another session goes on from there, as it would after Ctrl-C.
    report = heddle.tune(model, budget_seconds=SECONDS / 2, tuning_db=database, progress=False)
    print(f"resumed after {report['resumed']} candidates; now {report['speedup']:.2f}x the default's speed")

    # Compiling only reads the database. With `require_tuned`, a kernel that it lacks is an error.
    tuned = heddle.compile(model, tuning_db=database, require_tuned=True)
    for kernel in tuned.report()["kernels"]:
        print(f"  {kernel['name']:<24}{kernel['schedule']}")

    # Records are keyed by what a kernel computes, so a deeper network of the same blocks is tuned already.
    heddle.compile(network(blocks=5), tuning_db=database, require_tuned=True)

# Another schedule may add in another order, so the answers agree only to rounding.
inputs = {"x0": random.standard_normal((1, 24, 56, 56), dtype=np.float32)}
np.testing.assert_allclose(tuned.run(inputs)["x3"], heddle.compile(model).run(inputs)["x3"], atol=1e-4)
print("the tuned module gives the same answer")
