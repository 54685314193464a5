"""Sharded modules under `mpirun`, above all when something goes wrong."""

import json
import subprocess
import sys
import textwrap

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

import heddle
from jobs import mpirun
from sample_models import LOOKUP, parse
from test_commands import BIN, call

PROLOGUE = """
import numpy as np, heddle
module = heddle.load("lookup.heddle")
def look_up(*ids): return module.run({"ids": np.array(ids)})["rows"].tolist()
"""
COUNT_UP = """g (float[3, 99] x) => (int64[?] y) <int64 zero = {0}, int64 one = {1}> {
    total = ReduceMax<keepdims = 0>(x)  count = Cast<to = 7>(total)  up = Range(zero, count, one)  y = Neg(up)
}"""


def sharded_lookup(target="cpu"):
    return heddle.compile(parse(LOOKUP), target, mesh={"a": 2}, shardings={"ids": '[{"a"}]'})


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sharded_lookup().save("lookup.heddle")
    np.save("good.npy", [2, 0, 1, 1])
    np.save("bad.npy", [2, 0, 1, 7])  # Only the second rank sees the 7.


def python_job(script):
    return mpirun(2, sys.executable, "-c", PROLOGUE + textwrap.dedent(script))


def test_one_rank_writes_the_whole_output():
    result = mpirun(2, BIN / "heddle-run", "lookup.heddle", "-i", "ids=good.npy", "--output-dir", "out")
    assert (result.returncode, result.stdout) == (0, "rows: f32[4] -> out/rows.npy\n"), result.stderr
    assert_array_equal(np.load("out/rows.npy"), [30, 10, 20, 20])


def test_refuses_a_wrong_number_of_processes():
    assert (
        "sharded for 2 processes (mesh a=2), but there is 1"
        in call("heddle-run lookup.heddle -i ids=good.npy", 1).stderr
    )
    result = mpirun(3, BIN / "heddle-run", "lookup.heddle", "-i", "ids=good.npy")
    assert result.returncode != 0
    assert "but there are 3; start it with `mpirun -np 2`" in result.stderr
    heddle.compile(parse(LOOKUP), mesh={"a": 1}).save("alone.heddle")
    result = mpirun(2, BIN / "heddle-run", "alone.heddle", "-i", "ids=good.npy")
    assert "but there are 2; start it with `mpirun -np 1`" in result.stderr


def test_a_failure_on_one_rank_ends_the_job():
    result = mpirun(2, BIN / "heddle-run", "lookup.heddle", "-i", "ids=bad.npy", "--output-dir", "out")
    assert result.returncode != 0
    assert 'Gather "embed": index 7 is out of range' in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize("target", ["cpu", "nvptx:sm_90"])
def test_a_failure_on_one_emulated_rank_is_the_error(target):
    module = sharded_lookup(target)
    with pytest.raises(heddle.Error, match="index 7 is out of range"):
        module.run({"ids": np.load("bad.npy")}, device="emulator")
    assert_array_equal(module.run({"ids": np.load("good.npy")}, device="emulator")["rows"], [30, 10, 20, 20])


def test_every_rank_hears_of_a_failure_and_only_a_wrong_call_can_be_retried():
    result = python_job("""
        def attempt(*ids):
            try:
                return look_up(*ids)
            except heddle.Error as error:
                return error
        outcomes = [attempt(0, 1, 2) if module.rank else attempt(0, 1, 2, 0), attempt(0, 1, 2, 0)]
        outcomes += [attempt(0, 1, 2, 7), attempt(0, 1, 2, 0)]
        if module.rank == 0:
            print(*outcomes, sep="\\n", flush=True)
    """)
    wrong_call, retried, failure, afterwards = result.stdout.splitlines()[:4]
    assert wrong_call == 'rank 1 cannot run: input "ids" must be i64[4], not i64[3]'
    assert retried == "[10.0, 20.0, 30.0, 10.0]"
    assert failure.startswith('rank 1 failed: Gather "embed": index 7')
    assert afterwards.startswith("the ranks cannot run again")
    assert result.returncode != 0


def test_ranks_that_are_given_different_sizes_are_told_and_can_retry():
    heddle.compile(
        parse(LOOKUP.replace("[4]", "[n]")), dims={"n": (0, 8)}, mesh={"a": 2}, shardings={"ids": '[{"a"}]'}
    ).save("lookup.heddle")
    result = python_job("""
        try:
            look_up(*[1] * (2 + 4 * module.rank))
        except heddle.Error as error:
            retried = look_up(2, 0, 1)
            if module.rank == 0:
                print(error, retried, sep="\\n")
    """)
    refusal, retried = result.stdout.splitlines()
    assert "on the same whole inputs, but rank 1 differs from rank 0" in refusal
    assert (retried, result.returncode) == ("[30.0, 10.0, 20.0]", 0)


def test_no_rank_waits_for_one_that_has_exited():
    result = python_job("""
        look_up(0, 1, 2, 0)
        if module.rank == 0:
            look_up(0, 1, 2, 0)
    """)
    assert result.returncode != 0
    assert "rank 1 cannot run: it has exited" in result.stderr


def test_ranks_make_room_together_for_a_size_that_depends_on_data():
    onnx.save(parse(COUNT_UP), "count.onnx")
    result = python_job("""
        module = heddle.compile("count.onnx", mesh={"a": 2}, shardings={"x": '[{"a"}, {}]', "y": '[{"a"}]'})
        for n in (1, 100, 7):
            y = module.run({"x": np.full((3, 99), n, np.float32)})["y"]
            assert y.tolist() == [-i for i in range(n)]
    """)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("ranks", [1, 2])
def test_emulated_ranks_make_room_for_a_size_that_depends_on_data(ranks):
    module = heddle.compile(
        parse(COUNT_UP), mesh={"a": ranks}, shardings={"x": '[{"a"}, {}]', "y": '[{"a"}]'}
    )
    for n in (1, 100, 7):
        outputs = module.run({"x": np.full((3, 99), n, np.float32)}, device="emulator")
        assert_array_equal(outputs["y"], -np.arange(n))
    assert "measure" in module.source("relay"), "the size must be measured, not fixed by the inputs"


def test_ranks_under_a_benchmark_make_equally_many_runs():
    result = mpirun(2, BIN / "heddle", "bench", "lookup.heddle", "-i", "ids=good.npy", "--json")
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["runs"] == 30
    assert (
        "use `mpirun -np 2`" in call("heddle bench lookup.heddle -i ids=good.npy --device emulator", 2).stderr
    )


def test_the_runtime_starts_without_mpi():
    assert "mpi" not in subprocess.check_output(["ldd", BIN / "heddle-run"], text=True)
