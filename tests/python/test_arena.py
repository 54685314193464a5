"""Updates in place, views, and the order of kernels."""

import pytest

import heddle
from memory_models import hourglass, random, with_weights
from oracle import assert_same, run_onnxruntime

SQUARE_BYTES = 48 * 48 * 4


def compile_and_check(model, target="cpu"):
    inputs = {
        value.name: random(*(dim.dim_value for dim in value.type.tensor_type.shape.dim))
        for value in model.graph.input
    }
    module = heddle.compile(model, target=target)
    outputs = module.run(inputs, device="cpu" if target == "cpu" else "emulator")
    assert_same([outputs[value.name] for value in model.graph.output], run_onnxruntime(model, inputs))
    return module.report()


def square_model(body):
    return with_weights(f"g (float[48, 48] x) => (float[48, 48] y) {{ {body} }}", u=(48, 48), v=(48, 48))


@pytest.mark.parametrize("target", ["cpu", "nvptx:sm_90"])
def test_a_result_replaces_an_operand_that_is_dead(target):
    model = square_model("a = MatMul(x, u) b = MatMul(a, v) c = MatMul(b, u) d = Add(c, a) y = MatMul(d, v)")
    assert compile_and_check(model, target)["memory"]["arena_bytes"] == 2 * SQUARE_BYTES


@pytest.mark.parametrize(
    "body",
    [
        "c = MatMul(b, u) t = Transpose(a) d = Add(c, t)",
        "c = MatMul(a, b) d = Add(c, a)",
        "c = MatMul(b, u) e = Add(c, a) f = MatMul(e, v) d = MatMul(f, a)",
    ],
    ids=["transposed", "also summed", "needed later"],
)
def test_an_operand_that_is_read_in_another_way_is_kept(body):
    compile_and_check(square_model(f"a = MatMul(x, u) b = MatMul(a, v) {body} y = MatMul(d, v)"))


def test_a_reshape_of_a_dead_value_is_no_kernel():
    model = with_weights(
        """g (float[6, 8] x) => (float[48] y) <int64 axis = {1}, int64[1] flat = {48}> {
            sums = CumSum(x, axis)
            [view] y = Reshape(sums, flat)
        }"""
    )
    report = compile_and_check(model)
    assert all("view" not in kernel["nodes"] for kernel in report["kernels"])


def test_branches_run_one_after_another():
    branches = range(6)
    body = "".join(f"wide{i} = MatMul(x, u{i}) " for i in branches)
    body += "".join(f"narrow{i} = MatMul(wide{i}, v) " for i in branches)
    body += f"y = Concat<axis = 1>({', '.join(f'narrow{i}' for i in branches)})"
    weights = {f"u{i}": (4, 256) for i in branches}
    model = with_weights(f"g (float[16, 4] x) => (float[16, 24] y) {{ {body} }}", v=(256, 4), **weights)
    assert compile_and_check(model)["memory"]["arena_bytes"] < 2 * 16 * 256 * 4


def test_state_is_updated_where_it_is_after_its_last_reader():
    model = with_weights(
        """step (float[48, 48] x, float[48, 48] w) => (float[48, 48] next, float[48, 48] y) {
            next = Sub(w, x)
            y = Mul(x, w)
        }"""
    )
    module = heddle.compile(model, state={"next": "w"})
    assert module.report()["memory"]["arena_bytes"] == 0
    inputs = {"x": random(48, 48) / 7, "w": random(48, 48, seed=1)}
    outputs = module.run(inputs)
    assert_same([outputs["next"], outputs["y"]], run_onnxruntime(model, inputs))


def test_the_arena_of_a_training_step_is_near_its_lower_bound():
    graph = heddle.from_onnx(hourglass(4, 67, 16))
    memory = heddle.compile(heddle.vjp(graph, wrt=[f"w{i}" for i in range(4)])).report()["memory"]
    assert 0 < memory["arena_bytes"] <= 1.02 * memory["lower_bound_bytes"]
