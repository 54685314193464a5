"""Attention on GPUs, in the emulator: one kernel, with the answer of float64 and no findings."""

import numpy as np
import pytest

import heddle
from attention_models import Heads, attend, hiding, parse, spelled, spellings
from gpu_products import counters, spilled_bytes

TARGETS = ["cuda:sm_80", "nvptx:sm_80", "rocm:gfx942"]
# The weights are rounded to the type of the values, and so is the result.
TOLERANCES = {"float64": 1e-12, "float32": 1e-5, "float16": 2**-9, "bfloat16": 2**-6}

on_every_target = pytest.mark.parametrize("target", TARGETS)


def uses_matrix_instructions(module):
    return any(word in module.source("asm") for word in ("mma.sync", "v_mfma"))


def assert_close(actual, expected):
    tolerance = TOLERANCES[actual.dtype.name]
    np.testing.assert_allclose(np.float64(actual), expected, rtol=tolerance, atol=tolerance)


def check(target, model, inputs, expected):
    module = heddle.compile(model, target=target)
    assert len(module.report()["kernels"]) == 1
    assert_close(module.run(inputs, device="emulator")["y"], expected)
    return module


@on_every_target
@pytest.mark.parametrize(
    ("heads", "name"),
    [
        (Heads(128, 128, size=64, heads=1, dtype="float16"), "operator"),
        (Heads(130, 150, size=24, value_size=40, key_heads=1, dtype="bfloat16"), "causal operator"),
        (Heads(37, 71, size=13, value_size=7, batch=2, dtype="float16"), "scaled apart and guarded"),
        (Heads(1, 70, size=32, heads=4, key_heads=2, dtype="float16"), "operator"),
    ],
    ids=["aligned", "ragged and causal", "odd and masked", "decoding"],
)
def test_16_bit_attention_uses_matrix_instructions(target, heads, name):
    assert uses_matrix_instructions(check(target, *spelled(heads, name)))


@pytest.mark.parametrize(
    ("target", "heads", "name"),
    [
        ("cuda:sm_80", Heads(37, 71, size=13, value_size=7), "not guarded"),
        ("nvptx:sm_80", Heads(70, 70, size=8, heads=1), "constant triangle"),
        ("nvptx:sm_80", Heads(1, 70, size=32), "operator"),
        ("nvptx:sm_75", Heads(20, 20, size=256, heads=1), "operator"),
        ("rocm:gfx942", Heads(9, 40, dtype="double"), "lowest float"),
        ("rocm:gfx1100", Heads(33, 40, dtype="float16"), "operator with a mask and a cap"),
    ],
)
def test_plain_threads_take_the_rest(target, heads, name):
    assert not uses_matrix_instructions(check(target, *spelled(heads, name)))


@pytest.mark.parametrize("name", [name for name in spellings(Heads(1, 1)) if "operator" not in name])
def test_each_spelling_in_16_bits(name):
    check("nvptx:sm_80", *spelled(Heads(20, 70, heads=1, dtype="float16"), name))


@on_every_target
def test_a_cache_in_state_grows_by_any_number_of_tokens(target):
    shapes = {"q": (1, 4, "n", 16), "k": (1, 2, "n", 16), "v": (1, 2, "n", 16)}
    shapes |= {"past_k": (1, 2, "past", 16), "past_v": (1, 2, "past", 16)}
    model = parse(
        {name: ("float16", shape) for name, shape in shapes.items()},
        "y, next_k, next_v = Attention<is_causal = 1>(q, k, v, , past_k, past_v)",
        outputs="y, next_k, next_v",
    )
    module = heddle.compile(
        model, target=target, dims={"n": (1, 100), "past": (0, 100)}, state={"next_*": "past_*"}
    )
    assert sum("attention" in kernel["name"] for kernel in module.report()["kernels"]) == 1

    heads = Heads(90, 90, heads=4, key_heads=2, dtype="float16")
    whole = heads.sample()
    expected = attend(*whole.values(), hiding(heads.triangle()))
    context = module.context(device="emulator")
    for tokens in (slice(0, 70), slice(70, 71), slice(71, 90)):
        inputs = {name: np.ascontiguousarray(x[:, :, tokens]) for name, x in whole.items()}
        assert_close(context.run(inputs)["y"], expected[:, :, tokens])


@on_every_target
@pytest.mark.parametrize("size", [64, 128])
def test_the_largest_tile_reads_each_byte_once_without_conflicts_or_spills(tmp_path, target, size):
    """Tiles follow the typical size, so a large batch gives one head the kernel of a long sequence."""
    heads = Heads(128, 192, size=size, heads=1, dtype="float16")
    declared = {name: ("float16", ("batch", *shape[1:])) for name, shape in heads.shapes().items()}
    model = parse(declared, "y = Attention(q, k, v)")
    module, inputs = heddle.compile(model, target, dims={"batch": (1, 512, 512)}), heads.sample()
    assert_close(module.run(inputs, device="emulator")["y"], attend(*inputs.values()))
    counted = counters(module, inputs, tmp_path)
    assert counted["bank_conflicts"] == spilled_bytes(module, target, tmp_path) == 0
    assert counted["global_bytes_read"] == sum(x.nbytes for x in inputs.values())
    assert counted["global_bytes_written"] == inputs["q"].nbytes


@on_every_target
@pytest.mark.parametrize("size", [80, 160, 256])
def test_wide_heads_fit_in_shared_memory(target, size):
    check(target, *spelled(Heads(40, 70, size=size, heads=1, dtype="float16"), "operator"))


@on_every_target
@pytest.mark.parametrize("name", ["operator", "scaled apart and guarded"])
def test_tf32(target, name):
    model, inputs, expected = spelled(Heads(37, 71, size=24), name)
    module = heddle.compile(model, target, precision="tf32")
    assert len(module.report()["kernels"]) == 1
    assert uses_matrix_instructions(module)
    np.testing.assert_allclose(module.run(inputs, device="emulator")["y"], expected, atol=2**-8)
