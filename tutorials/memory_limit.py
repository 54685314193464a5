"""Runs a model in a quarter of the memory that its weights take.

python tutorials/memory_limit.py
"""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

import heddle

WORDS, WIDTH, LAYERS, TOKENS = 8000, 256, 24, 16
random = np.random.default_rng(0)


def language_model() -> onnx.ModelProto:
    """A table of 8 MB that embeds tokens, and then 24 layers of 0.26 MB each."""
    layers = "".join(f"p{i} = MatMul(x{i}, w{i}) x{i + 1} = Tanh(p{i}) " for i in range(LAYERS))
    model = onnx.parser.parse_model(
        f"""<ir_version: 9, opset_import: ["" : 20]>
        model (int64[{TOKENS}] ids) => (float[{TOKENS}, {WIDTH}] x{LAYERS}) {{
            x0 = Gather(table, ids)
            {layers}
        }}"""
    )
    for name, rows in {"table": WORDS, **{f"w{i}": WIDTH for i in range(LAYERS)}}.items():
        weight = random.standard_normal((rows, WIDTH), dtype=np.float32) / 16
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
    return model


def show(title: str, module: heddle.Module) -> None:
    memory = module.report()["memory"]
    print(title)
    for key in "peak_bytes", "resident_weight_bytes", "streamed_bytes", "prefetched_bytes":
        print(f"  {key:<24}{memory[key]:>12,}")
    for window in memory["windows"][:3]:
        print(f"  window {window}")


model = language_model()
inputs = {"ids": random.integers(WORDS, size=TOKENS)}

# With no limit, every weight is resident.
unlimited = heddle.compile(model)
show("no limit", unlimited)

# The limit counts weights, intermediate values, inputs and outputs. Some weights stay resident, and the rest
# are copied in while earlier kernels run. The table is larger than the limit, so it passes through windows.
limited = heddle.compile(model, memory_limit="3.5MiB")
show("3.5 MiB", limited)

# The compiler's module still holds all the weights. A loaded one reads them from its file as it runs.
with tempfile.TemporaryDirectory() as folder:
    path = Path(folder) / "model.heddle"
    limited.save(path)
    outputs = heddle.load(path).run(inputs)
np.testing.assert_array_equal(outputs[f"x{LAYERS}"], unlimited.run(inputs)[f"x{LAYERS}"])
print("the answers have the same bits")

# A limit that cannot be met is an error, which gives one that can.
try:
    heddle.compile(model, memory_limit="16KiB")
except heddle.Error as error:
    print(error)
