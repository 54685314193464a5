"""Attention as exporters spell it, with its answer in float64."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np
import onnx
import onnx.parser

TYPES = {"float16": np.float16, "bfloat16": ml_dtypes.bfloat16, "float": np.float32, "double": np.float64}


def parse(inputs, body, constants=None, outputs="y", opset=24):
    """`inputs` gives each one's type and shape."""
    declared = ", ".join(
        f"{dtype}[{', '.join(map(str, shape))}] {name}" for name, (dtype, shape) in inputs.items()
    )
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["" : {opset}]> g ({declared}) => ({outputs}) {{ {body} }}'
    )
    for name, array in (constants or {}).items():
        if any(name in node.input for node in model.graph.node):
            model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
    return model


def attend(q, k, v, score=lambda products: products, empty=np.nan):
    """Takes [batch, heads, tokens, size]. A row that is all minus infinity gets weights of `empty`."""
    k, v = (np.repeat(np.float64(x), q.shape[1] // k.shape[1], axis=1) for x in (k, v))
    scores = score(np.float64(q) @ k.swapaxes(2, 3) / np.sqrt(q.shape[3]))
    with np.errstate(invalid="ignore"):
        exps = np.exp(scores - scores.max(3, keepdims=True))
        weights = exps / exps.sum(3, keepdims=True)
    return np.where(np.isneginf(scores).all(3, keepdims=True), empty, weights) @ v


@dataclass(frozen=True)
class Heads:
    queries: int
    keys: int
    size: int = 16
    value_size: int | None = None
    heads: int = 2
    key_heads: int | None = None
    batch: int = 1
    dtype: str = "float"

    def shapes(self):
        shared = (self.batch, self.key_heads or self.heads, self.keys)
        return {
            "q": (self.batch, self.heads, self.queries, self.size),
            "k": (*shared, self.size),
            "v": (*shared, self.value_size or self.size),
        }

    def declared(self):
        return {name: (self.dtype, shape) for name, shape in self.shapes().items()}

    def sample(self):
        random = np.random.default_rng(0)
        return {name: self.cast(random.standard_normal(shape)) for name, shape in self.shapes().items()}

    def cast(self, x):
        return np.asarray(x).astype(TYPES[self.dtype])

    def constants(self):
        return {
            "scale": self.cast(self.size**-0.5),
            "root": self.cast(self.size**-0.25),
            "divisor": self.cast(self.size**0.5),
            "zero": self.cast(0),
            "cap": self.cast(2),
            "lowest": self.cast(ml_dtypes.finfo(TYPES[self.dtype]).min),
            "minus_infinity": self.cast(-np.inf),
            "triangle": self.triangle(),
            "last": np.array([-1]),
        }

    def triangle(self):
        return np.tri(self.queries, self.keys, self.keys - self.queries, dtype=bool)

    def padding(self):
        """A mask of which the first row hides everything, and the second all but the last key."""
        mask = np.random.default_rng(1).random((self.batch, 1, self.queries, self.keys)) < 0.7
        mask[:, :, :2] = False
        mask[:, :, 1:2, -1] = True
        return mask


PRODUCTS = "kt = Transpose<perm = [0, 1, 3, 2]>(k) products = MatMul(q, kt) "
SCALED = PRODUCTS + "s = Mul(products, scale) "
SCALED_APART = (
    "qs = Mul(q, root) kt = Transpose<perm = [0, 1, 3, 2]>(k) ks = Mul(kt, root) s = MatMul(qs, ks) "
)
WEIGHTED = " p = Softmax(t) y = MatMul(p, v)"
GUARDED = " p = Softmax(t) nan = IsNaN(p) g = Where(nan, zero, p) y = MatMul(g, v)"


def hiding(mask, fill=-np.inf):
    return lambda scores: np.where(mask, scores, fill)


def spellings(heads):
    """By name: the graph's body, and the arguments of `attend`. `mask` is an input of booleans."""
    mask, triangle = heads.padding(), heads.triangle()
    floor = -1e38
    return {
        "operator": ("y = Attention(q, k, v)", {}),
        "operator with a mask and a cap": (
            "y = Attention<softcap = 2.0>(q, k, v, mask)",
            {"score": lambda s: np.where(mask, 2 * np.tanh(s / 2), -np.inf), "empty": 0},
        ),
        "causal operator": (
            "y = Attention<is_causal = 1>(q, k, v)",
            {"score": hiding(np.tri(heads.queries, heads.keys, dtype=bool))},
        ),
        "scaled apart and guarded": (
            SCALED_APART + "b = Where(mask, zero, minus_infinity) t = Add(s, b)" + GUARDED,
            {"score": hiding(mask), "empty": 0},
        ),
        "not guarded": (
            SCALED + "b = Where(mask, zero, minus_infinity) t = Add(b, s)" + WEIGHTED,
            {"score": hiding(mask)},
        ),
        "lowest float": (
            PRODUCTS + "s = Div(products, divisor) t = Where(mask, s, lowest)" + WEIGHTED,
            {"score": hiding(mask, floor)},
        ),
        "constant triangle": (
            SCALED + "t = Where(triangle, s, lowest)" + WEIGHTED,
            {"score": hiding(triangle, floor)},
        ),
        "triangle and padding": (
            SCALED + "both = And(triangle, mask) t = Where(both, s, lowest)" + WEIGHTED,
            {"score": hiding(triangle & mask, floor)},
        ),
        "softmax in float32": (
            SCALED + "w = Cast<to = 1>(s) e = Softmax(w) p = CastLike(e, v) y = MatMul(p, v)",
            {},
        ),
        "softmax spelled out": (
            SCALED + "m = ReduceMax(s, last) d = Sub(s, m) e = Exp(d) n = ReduceSum(e, last) p = Div(e, n)"
            " y = MatMul(p, v)",
            {},
        ),
        "einsum": (
            'products = Einsum<equation = "bhqd,bhkd->bhqk">(q, k) t = Mul(scale, products) p = Softmax(t)'
            ' y = Einsum<equation = "bhqk,bhkd->bhqd">(p, v)',
            {},
        ),
    }


def spelled(heads, name):
    """A model, its inputs and its answer."""
    body, arguments = spellings(heads)[name]
    declared, inputs = heads.declared(), heads.sample()
    expected = attend(*inputs.values(), **arguments)
    if "mask" in body:
        inputs["mask"] = heads.padding()
        declared["mask"] = ("bool", inputs["mask"].shape)
    return parse(declared, body, heads.constants()), inputs, expected
