"""Small models for the tests of tuning."""

import numpy as np
import onnx.numpy_helper

from oracle import assert_same, run_onnxruntime
from sample_models import parse


def rows(name="y", count=48):
    """One kernel with a handful of schedules, so a session ends long before its budget does."""
    return parse(
        f"g (float[{count}, 200] x) => (float[{count}, 200] {name}) {{ t = Tanh(x) {name} = Softmax(t) }}"
    )


def layers(count=37):
    """Two launches of a matmul with hundreds of schedules, and the kernel of `rows`."""
    model = parse(f"""g (float[{count}, 200] x) => (float[{count}, 200] y, float[{count}, 200] z) {{
        a = MatMul(x, w0) b = Relu(a) c = MatMul(x, w1) z = Relu(c) t = Tanh(b) y = Softmax(t) }}""")
    random = np.random.default_rng(1)
    for name in "w0", "w1":
        weight = random.standard_normal((200, 200), np.float32) / 16
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
    return model


def assert_is_right(module, model, count, device="auto"):
    inputs = {"x": np.random.default_rng(count).standard_normal((count, 200), np.float32)}
    assert_same(list(module.run(inputs, device=device).values()), run_onnxruntime(model, inputs))
