"""Names from a model stay text, in generated source and in file names."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose
from onnx import TensorProto, helper, numpy_helper

import heddle
from test_commands import call

AWKWARD_NAMES = [
    'n */ "; \\\n#error é\n.error',
    "</script><img src=x><b>bold</b><!--",
    "<script>{{data}} ${x} &lt; %s {}",
    "../../outside",
    "/absolute",
    "-rf",
    "nul\0byte",
    "__proto__",
    "threadIdx",
    "float",
    "llvm.trap",
    "%1 @x",
    "重み \u202e😀",
    "long" * 400,
]
WEIGHT = np.random.default_rng(0).standard_normal((5, 5), np.float32)
OPS = {"Tanh": np.tanh, "MatMul": lambda x: x @ WEIGHT, "Neg": np.negative}


def imported(name):
    return name.replace("\0", r"\x00")


def awkward_model(dimension=AWKWARD_NAMES[0], returns_all=False):
    """A chain in which each node and its result have one of the names."""
    given, weight = f"in {AWKWARD_NAMES[0]}", f"weight {AWKWARD_NAMES[0]}"
    nodes = []
    for i, (source, name) in enumerate(zip([given, *AWKWARD_NAMES], AWKWARD_NAMES, strict=False)):
        op = list(OPS)[i % len(OPS)]
        nodes.append(helper.make_node(op, [source, weight] if op == "MatMul" else [source], [name], name))
    x, *values = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [dimension, 5])
        for name in [given, *AWKWARD_NAMES]
    )
    weights = [numpy_helper.from_array(WEIGHT, weight)]
    graph = helper.make_graph(nodes, AWKWARD_NAMES[0], [x], values if returns_all else values[-1:], weights)
    return helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 20)])


def answers_for(x):
    answers = {}
    for i, name in enumerate(AWKWARD_NAMES):
        x = answers[name] = list(OPS.values())[i % len(OPS)](x)
    return answers


@pytest.mark.parametrize("target", ["cpu", "cuda:sm_80", "nvptx:sm_80", "rocm:gfx942"])
@pytest.mark.parametrize(
    "dimension", [AWKWARD_NAMES[0], "nul\0byte", "threadIdx"], ids=["lines", "nul", "word"]
)
def test_names_are_never_code(target, dimension):
    module = heddle.compile(awkward_model(dimension), target=target, dims={imported(dimension): (1, 9)})
    x = WEIGHT[:3]
    (y,) = module.run({module.inputs[0].name: x}, device="cpu" if target == "cpu" else "emulator").values()
    assert_allclose(y, answers_for(x)[AWKWARD_NAMES[-1]], rtol=1e-3, atol=1e-3)
    for kind in ("tir", "source", "asm"):
        assert not re.search(r"^[#.]error|\0", module.source(kind), re.MULTILINE)


def test_names_never_leave_the_folders_that_were_given(tmp_path, monkeypatch):
    work = tmp_path / "a" / "b"
    work.mkdir(parents=True)
    monkeypatch.chdir(work)
    model = awkward_model(3, returns_all=True)
    onnx.save(model, "m.onnx")
    np.savez("x.npz", **{model.graph.input[0].name: WEIGHT[:3]})
    printed = call("heddle run m.onnx --input x.npz --output-dir out --dump-dir dump").stdout
    call("heddle tune m.onnx --target nvptx:sm_80 --budget 1s --tuning-db t.db --bundle bundle")

    files = [str(path.relative_to(work)) for path in tmp_path.rglob("*") if path.is_file()]
    plain = r"m\.onnx|x\.npz|t\.db.*|(out|dump|bundle)(/\w[\w.-]*)+"
    assert [name for name in files if not re.fullmatch(plain, name, re.ASCII)] == []
    written = re.findall(r" -> (out/.*)", printed)
    assert sorted(written) == sorted(str(path) for path in Path("out").iterdir())
    for path, answer in zip(written, answers_for(WEIGHT[:3]).values(), strict=True):
        assert_allclose(np.load(path), answer, rtol=1e-3, atol=1e-3)
