"""Models with random weights, for the tests of the memory planner."""

import numpy as np
from onnx import numpy_helper

from sample_models import parse


def random(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, dtype=np.float32)


def with_weights(graph, **weights):
    """A shape stands for random numbers, scaled to keep the size of what they multiply."""
    model = parse(graph)
    for seed, (name, weight) in enumerate(weights.items()):
        if isinstance(weight, tuple):
            weight = random(*weight, seed=seed) / np.float32(weight[0] ** 0.5)
        model.graph.initializer.append(numpy_helper.from_array(weight, name))
    return model


def layers(count, width, rows=8):
    """Residual layers of one matmul each."""
    body = "".join(
        f"p{i} = MatMul(x{i}, w{i}) q{i} = Add(p{i}, b{i}) t{i} = Tanh(q{i}) x{i + 1} = Add(x{i}, t{i}) "
        for i in range(count)
    )
    weights = {f"w{i}": (width, width) for i in range(count)} | {f"b{i}": (width,) for i in range(count)}
    shape = f"float[{rows}, {width}]"
    return with_weights(f"layers ({shape} x0) => ({shape} x{count}) {{ {body} }}", **weights)


def tied_embedding(words, width, tokens=5):
    """One table is both looked up and multiplied by."""
    return with_weights(
        f"""tied (int64[{tokens}] ids) => (float[{tokens}, {words}] logits) {{
            [embed] rows = Gather(table, ids)
            hidden = Tanh(rows)
            columns = Transpose(table)
            [unembed] logits = MatMul(hidden, columns)
        }}""",
        table=(words, width),
    )


def hourglass(depth, rows, width):
    """Each value of the way in is needed again on the way out, as in training."""
    body = "".join(f"a{i + 1} = MatMul(a{i}, w{i}) " for i in range(depth)) + f"b{depth} = Tanh(a{depth}) "
    for i in reversed(range(depth)):
        body += f"m{i} = MatMul(b{i + 1}, w{i}) s{i} = Add(m{i}, a{i}) b{i} = Sigmoid(s{i}) "
    shape = f"float[{rows}, {width}]"
    weights = {f"w{i}": (width, width) for i in range(depth)}
    return with_weights(f"hourglass ({shape} a0) => ({shape} b0) {{ {body} }}", **weights)
