"""Schedules from Python. Each primitive is used once, and the kernel must still give NumPy's answer."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import heddle
from heddle import kernel as hk

ROOT = Path(__file__).parents[2]
RANDOM = np.random.default_rng(5)


def layer(m=13, n=21, k=18):
    """y = relu((2a) @ b), in three stages."""
    a, b, r = hk.placeholder("a", [m, k]), hk.placeholder("b", [k, n]), hk.axis("k", k)
    twice = hk.compute("twice", [m, k], lambda p, q: 2 * a[p, q])
    c = hk.compute("c", [m, n], lambda i, j: hk.sum(twice[i, r] * b[r, j], r))
    shifted = hk.compute("shifted", [m, n], lambda u, v: c[u, v] + 1)
    return hk.define(
        "layer", [a, b], hk.compute("y", [m, n], lambda row, column: hk.maximum(shifted[row, column], 0))
    )


def assert_right(built, m=13, n=21, k=18, pack=lambda b: b):
    a, b = (RANDOM.integers(-3, 4, shape).astype(np.float32) for shape in [(m, k), (k, n)])
    assert_allclose(built(a=a, b=pack(b))["y"], np.maximum(2 * a @ b + 1, 0))


def on_threads(s):
    for block in s.blocks:
        outer, inner = s.loops(block)[:2]
        s.bind(outer, "blocks")
        s.bind(inner, "thread_x")


ON_CPU = {
    "split": lambda s: s.split("j", 8),
    "split_evenly": lambda s: s.split_evenly("j", 8),
    "fuse": lambda s: s.fuse("i", "j"),
    "reorder": lambda s: s.reorder("k", "j", "i"),
    "tile": lambda s: s.tile("i", "j", 4, 8),
    "reindex": lambda s: s.reindex("c", lambda i, j, k: (i * 21 + j, k)),
    "parallel": lambda s: s.parallel("i"),
    "vectorize": lambda s: s.vectorize(s.split("column", 4)[1]),
    "unroll": lambda s: s.unroll("k"),
    "partition": lambda s: s.partition(s.split("j", 8)[0]),
    "prefetch": lambda s: s.prefetch("b", "j", "k"),
    "prefetch_for": lambda s: s.prefetch_for("c", "b", "j"),
    "compute_at": lambda s: s.compute_at("twice", "i"),
    "reverse_compute_at": lambda s: s.reverse_compute_at("shifted", "i"),
    "compute_inline": lambda s: s.compute_inline("twice"),
    "reverse_compute_inline": lambda s: s.reverse_compute_inline("y"),
    "cache_read": lambda s: s.compute_at(s.cache_read("c", "b"), "j"),
    "cache_operand": lambda s: s.cache_operand("c", 1, [1, 2]),
    "cache_write": lambda s: s.reverse_compute_at(s.cache_write("c"), "j"),
    "transform_layout": lambda s: s.transform_layout("twice", lambda p, q: (q // 4, p, q % 4)),
    "pad": lambda s: s.pad("j", 8),
    "grow": lambda s: (s.grow("p", 8), s.grow("i", 8)),
    "cache_partial": lambda s: (s.decompose_reduction("c", "j"), s.cache_partial("c", s.split("k", 4)[1])),
    "rfactor": lambda s: s.rfactor(s.split("k", 4)[1]),
    "decompose_reduction": lambda s: s.decompose_reduction("c", "j"),
}


def pipelined(s):
    """With a swizzled window of b in shared memory."""
    s.compute_inline("twice")
    steps, depth = s.split("k", 6)
    s.reorder(steps, "j", depth)
    window = s.cache_read("c", "b")
    s.compute_at(window, steps)
    s.transform_layout(window, lambda k, j: (k, j // 4, j % 4 ^ k % 4))
    s.bind(s.fuse(*s.loops(window)[2:]), "thread_x")
    s.bind("i", "blocks")
    s.bind("j", "thread_x")
    s.pipeline(steps, 2)


ON_GPU = {
    "pipeline": pipelined,
    "bind": on_threads,
    "bind_digit": lambda s: (s.bind("row", "blocks"), s.bind_digit(s.split("column", 8)[1], 1)),
    "distribute": lambda s: (s.bind("row", "blocks"), s.distribute("column", 1, 8, 1)),
}


def test_python_and_the_docs_have_every_primitive():
    header = (ROOT / "src/schedule/schedule.h").read_text()
    declarations = header[header.index("// Shaping loops.") : header.index(" private:")]
    primitives = set(re.findall(r"^  \w[^(\n]* (\w+)\((?![^;]*\) const)", declarations, re.MULTILINE))
    assert primitives == {*ON_CPU, *ON_GPU, "roll", "tensorize"}
    docs = (ROOT / "docs/authoring.md").read_text()
    for name in primitives:
        assert getattr(hk.Schedule, name).__doc__
        assert f"`{name}(" in docs


@pytest.mark.parametrize("name", [*ON_CPU, *ON_GPU])
def test_a_primitive_keeps_the_answer_and_replays(name):
    target, device = ("cpu", "auto") if name in ON_CPU else ("cuda:sm_90", "emulator")
    s, again = hk.Schedule(layer(), target), hk.Schedule(layer(), target)
    (ON_CPU | ON_GPU)[name](s)
    assert str(s) != str(again)
    assert_right(hk.build(s, device=device))
    again.replay(s.trace)
    assert str(again) == str(s)


@pytest.mark.parametrize(("target", "spelling"), [("cuda:sm_80", "mma.sync"), ("rocm:gfx942", "v_mfma")])
def test_tensorize_uses_a_matrix_instruction(target, spelling):
    a, b, k = hk.placeholder("a", [64, 32], "f16"), hk.placeholder("b", [32, 16], "f16"), hk.axis("k", 32)
    c = hk.compute("c", [64, 16], lambda i, j: hk.sum(a[i, k].astype("f32") * b[k, j].astype("f32"), k))
    s = hk.Schedule(hk.define("product", [a, b], c), target)
    store = s.cache_write(c)
    block, rows = s.split("i", 32)
    s.tensorize(rows, next(name for name in s.target.matrix_instructions if name.endswith("_f16")))
    s.reverse_compute_at(store, block)
    s.bind(block, "blocks")
    built = hk.build(s, device="emulator")
    left, right = (RANDOM.integers(-3, 4, tensor.shape).astype(np.float16) for tensor in (a, b))
    assert_allclose(built(a=left, b=right)["c"], left @ right)
    assert spelling in built.source("asm")


@pytest.mark.parametrize("target", ["cpu", "nvptx:sm_80", "rocm:gfx942"])
def test_one_schedule_serves_every_size(target):
    s = hk.Schedule(layer(hk.dim("m"), hk.dim("n"), hk.dim("k")), target).default()
    assert s.trace
    assert ("vectorized" if target == "cpu" else "thread_x") in str(s)
    assert "block y(" in str(s)
    assert "block y(" not in s.lower()
    built = hk.build(s, device="auto" if target == "cpu" else "emulator")
    for sizes in [(13, 21, 18), (1, 70, 3)]:
        assert_right(built, *sizes)


def test_a_built_kernel_takes_an_input_in_the_layout_that_it_was_given():
    s = hk.Schedule(layer())
    s.transform_layout("b", lambda k, j: (j, k))
    assert_right(hk.build(s.default()), pack=np.transpose)


def test_a_refused_step_changes_nothing_and_a_copy_is_its_own():
    s = hk.Schedule(layer())
    before, copy = str(s), s.copy()
    with pytest.raises(heddle.Error, match="rfactor"):
        s.parallel("k")
    with pytest.raises(heddle.Error, match="nowhere"):
        s.replay("split(i, 4)\nunroll(nowhere)")
    assert copy.extent(copy.split("i", 4)[0]) == 4
    assert (str(s), s.trace) == (before, "")


def test_choose_gives_the_default_or_the_choice():
    assert hk.Schedule(layer()).choose("rows", 4, [2, 8]) == 4
    s = hk.Schedule(layer(), choices={"rows": 8})
    assert (s.choose("rows", 4, [2, 8]), s.choices) == (8, {"rows": 8})


def test_tune_finds_the_best_choice_and_passes_over_those_that_are_refused():
    def rule(s):
        s.reorder(*(("i", "j") if s.choose("coalesced", 0, [1]) else ("j", "i")))
        on_threads(s)
        s.split("k", s.choose("refused", 1, [0]))

    kernel = layer(hk.dim("m", typical=32), hk.dim("n"), 18)
    tuned = hk.tune(kernel, rule, "nvptx:sm_80", device="emulator", dims={"n": 64}, budget_seconds=60)
    assert tuned.speedup > 1
    assert tuned.schedule.choices["coalesced"] == tuned.schedule.choices["refused"] == 1
    assert_right(hk.build(tuned.schedule, device="emulator"), 32, 64)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda s: s.split("i", 2.5), "split takes names and integers, not 2.5"),
        (lambda s: s.split("i", 0), "split"),
        (lambda s: s.reorder(["j", "i"]), "takes names and integers"),
        (lambda s: s.bind("i", "warps"), '"warps" is not a kind of loop'),
        (lambda s: s.transform_layout("b", lambda *i: i), "must name each of its indices"),
        (lambda s: s.transform_layout("b", lambda i: i), "b"),
        (lambda s: (s.unroll("k"), s.default()), "before any other step"),
        (lambda s: hk.build(s, "cuda:sm_90"), "give the target to Schedule"),
        (lambda s: hk.Schedule(hk.vjp(layer())), "loops of its own"),
        (lambda s: hk.Schedule(layer(), "abacus"), "abacus"),
        (lambda s: hk.tune(layer(hk.dim("m"))), 'give a size for dimension "m"'),
        (lambda s: hk.tune(layer(), lambda s: s.parallel("k")), "rfactor"),
    ],
)
def test_a_mistake_is_explained(mistake, message):
    with pytest.raises(heddle.Error, match=message):
        mistake(hk.Schedule(layer()))


def test_the_tutorial_runs():
    subprocess.run([sys.executable, ROOT / "tutorials" / "own_kernel.py", "43"], check=True)


def test_the_examples_in_the_docs_run():
    text = (ROOT / "docs/authoring.md").read_text().replace("budget_seconds=10", "budget_seconds=0.5")
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {})
    hk.unregister("com.example", "Swish")
