"""Modules that an earlier Heddle saved. They must go on opening, so the files are never made again."""

import platform
from pathlib import Path

import numpy as np
import pytest

import heddle
from oracle import assert_same, run_onnxruntime
from sample_models import parse

SAVED = Path(__file__).parent / "saved"

# Compiled with --dim seq=1..5 --dim past=0..12 --state present=past --strip.
MODEL = """
g (int64[seq] ids, float[past, 3] past) => (float[seq, ?] y, float[?, 3] present)
<float[4, 2] table = {0.1, -0.7, 0.4, 0.9, -1.2, 0.3, 0.8, 0.5},
 float[2, 3] w = {1, -2, 0.5, 0.25, 1.5, -1}> {
    [embed] rows = Gather(table, ids)
    new = MatMul(rows, w)
    present = Concat<axis = 0>(past, new)
    keys = Transpose(present)
    scores = MatMul(new, keys)
    y = Softmax(scores)
}
"""
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="the code is for x86-64")


@pytest.mark.parametrize(
    ("name", "device"),
    [
        pytest.param("format-2-x86-64", "cpu", marks=on_x86),
        ("format-2-sm_80", "emulator"),
    ],
)
@pytest.mark.parametrize("is_saved_again", [False, True])
def test_an_old_module_still_runs(name, device, is_saved_again, tmp_path):
    module = heddle.load(SAVED / f"{name}.heddle")
    if is_saved_again:
        module.save(tmp_path / "again.heddle")
        module = heddle.load(tmp_path / "again.heddle")
    assert module.inputs[0].ranges == {"seq": (1, 5)}
    assert module.report()["precision"] == "f32"
    context = module.context(device=device)
    past = np.zeros((0, 3), np.float32)
    for ids in ([3, 0, 1, 1, 2], [2], [-1, 0]):
        y, past = run_onnxruntime(parse(MODEL), {"ids": np.array(ids), "past": past})
        assert_same([context.run({"ids": np.array(ids)})["y"], context.state()["past"]], [y, past])
    with pytest.raises(heddle.Error, match='Gather "embed": index 4 is out of range'):
        context.run({"ids": np.array([4])})


def test_a_misaligned_list_is_refused():
    """A fuzzer made this file, whose checksum is right."""
    with pytest.raises(heddle.Error, match="its manifest has a misaligned list"):
        heddle.load(SAVED / "misaligned.heddle")
