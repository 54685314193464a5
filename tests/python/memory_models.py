"""Models with random weights, for the tests of the memory planner."""

import itertools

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


class RandomProgram:
    """Branches and loops among kernels, procedures and views. Every value has one shape, so any could take
    the place of any other, and only the planner's care keeps them apart."""

    TYPE = "float[rows, 24]"

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.names = (f"v{number}" for number in itertools.count())
        self.weights = {}
        body, self.outputs = self.block(["x", "h"], depth=0, results=3)
        self.model = with_weights(
            f"""g ({self.TYPE} x, {self.TYPE} h, int64 trips, bool flag) => ({self.declare(self.outputs)})
            <int64 one = {{1}}, int64[3] folded = {{-1, 4, 6}}, int64[2] flat = {{-1, 24}}> {{ {body} }}""",
            **self.weights,
        )

    def inputs(self, rows, trips, flag):
        x, h = random(2, rows, 24)
        return {"x": x, "h": h, "trips": np.array(trips), "flag": np.array(flag)}

    def fresh(self, count):
        return list(itertools.islice(self.names, count))

    def declare(self, names):
        return ", ".join(f"{self.TYPE} {name}" for name in names)

    def pick(self, values):
        """Mostly a recent one."""
        return values[-min(self.random.geometric(0.35), len(values))]

    def block(self, visible, depth, results):
        values, body = list(visible), ""
        for _ in range(self.random.integers(1, 4) if depth else 9):
            kinds = [self.arithmetic] * (3 + 3 * depth) + [self.branch, self.loop] * (depth < 2)
            text, made = self.random.choice(kinds)(values, depth)
            body += text
            values += made
        outputs = self.fresh(results)
        return body + "".join(f"{name} = Identity({self.pick(values)}) " for name in outputs), outputs

    def arithmetic(self, values, depth):
        a, b, (s, t, u, y) = self.pick(values), self.pick(values), self.fresh(4)
        weight = f"w{self.random.integers(4)}"
        self.weights[weight] = (24, 24)
        formulas = [
            f"{y} = Max({a}, {b}) ",
            f"{y} = Neg({a}) ",
            f"{s} = MatMul({a}, {weight}) {y} = Min({s}, {b}) ",
            f"{s} = MatMul({a}, {weight}) {y} = Sigmoid({s}) ",
            f"{s} = Softmax({a}) {y} = CumSum({s}, one) ",
            f"{s} = Reshape({a}, folded) {t} = Sigmoid({s}) {u} = CumSum({t}, one) {y} = Reshape({u}, flat) ",
        ]
        return formulas[self.random.integers(len(formulas))], [y]

    def branch(self, values, depth):
        made = self.fresh(2)
        sides = [self.block(values, depth + 1, len(made)) for _ in range(2)]
        then, otherwise = (f"side () => ({self.declare(outputs)}) {{ {body} }}" for body, outputs in sides)
        return f"{', '.join(made)} = If(flag) <then_branch = {then}, else_branch = {otherwise}> ", made

    def loop(self, values, depth):
        carried, made, (i, go, on) = self.fresh(2), self.fresh(2), self.fresh(3)
        body, outputs = self.block(values + carried, depth + 1, len(carried))
        signature = f"(int64 {i}, bool {go}, {self.declare(carried)}) => (bool {on}, {self.declare(outputs)})"
        node = f"{', '.join(made)} = Loop(trips, , {self.pick(values)}, {self.pick(values)})"
        return f"{node} <body = body {signature} {{ {on} = Identity({go}) {body} }}> ", made
