"""Partitioned programs: their numbers, and what they exchange."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import heddle
from jobs import mpirun, run_on_ranks
from ranged_graphs import RangedGraph
from sharding_cases import CASES, assert_unsharded_numbers, checked, exchanges, random_case, random_options

GRAPHS = int(os.environ.get("HEDDLE_SHARDED_GRAPHS", "20"))
ALL_CASES = CASES | {case.name: case for case in map(random_case, range(GRAPHS))}
TUTORIAL = Path(__file__).parents[2] / "tutorials" / "shard_transformer.py"


@pytest.fixture(scope="module")
def modules():
    return {name: heddle.compile(case.model, **case.options) for name, case in ALL_CASES.items()}


@pytest.fixture(scope="module")
def outputs_by_rank(modules, tmp_path_factory):
    runs = {name: (modules[name], case.inputs) for name, case in ALL_CASES.items()}
    return run_on_ranks(tmp_path_factory.mktemp("jobs"), runs)


@pytest.mark.parametrize("case", ALL_CASES.values(), ids=ALL_CASES)
def test_every_mpi_rank_gets_the_unsharded_numbers(case, outputs_by_rank):
    first, *others = outputs_by_rank[case.name]
    assert_unsharded_numbers(first, case.model, case.inputs)
    for outputs in others:
        np.testing.assert_equal(outputs, first)


@pytest.mark.parametrize("name", [name for name in CASES if name.startswith("block_")])
def test_a_block_moves_no_more_than_under_xla(name, modules):
    assert sum(size for _, size in exchanges(modules[name])) <= CASES[name].xla_bytes


@pytest.mark.parametrize("seed", range(GRAPHS // 3))
def test_random_graphs_with_ranges(seed):
    graph = RangedGraph(seed)
    model = graph.model()
    module = heddle.compile(model, dims=graph.dims, **random_options(graph))
    for inputs in graph.runs():
        assert_unsharded_numbers(module.run(inputs, device="emulator"), model, inputs)


@pytest.mark.parametrize("target", ["nvptx:sm_90", "rocm:gfx942"])
@pytest.mark.parametrize("name", ["block_dp_fsdp_tp_mlp", "conv_spatial_strided", "constraint_mixed_reshard"])
def test_emulated_gpus(name, target):
    case = CASES[name]
    module = heddle.compile(case.model, target, **case.options)
    assert_unsharded_numbers(module.run(case.inputs, device="emulator"), case.model, case.inputs)


@pytest.mark.parametrize("y", ["[{?}]", '[{"a"}]'])
def test_a_sum_that_must_be_whole_takes_one_all_gather(y):
    graph = "g (float[8] x, float[8] y) => (float[8] z) { z = Add(x, y) }"
    module = checked(graph, {"x": '[{"a", ?}]', "y": y, "z": "[{}]"})
    assert exchanges(module) == [("all_gather", 32)]
    assert module.report()["sharding"]["values"]["y"] == y.replace("?", "")


@pytest.mark.parametrize("x", ['[{"a"}, {}, {}]', '[{}, {"a"}, {}]', '[{"b"}, {"a"}, {}]'])
def test_batch_norm_needs_no_exchange(x):
    graph = """g (float[4, 6, 5] x, float[6] scale, float[6] bias, float[6] mean, float[6] root)
        => (float[4, 6, 5] y) { var = Mul(root, root)  y = BatchNormalization(x, scale, bias, mean, var) }"""
    assert exchanges(checked(graph, {"x": x}, {"a": 2, "b": 2})) == []


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ('[{"a"}, {}]', '[{"a"}, {"b"}]', []),
        ('[{"a"}, {}]', "[{}, {}]", [("all_gather", 256)]),
        ('[{"a"}, {}]', '[{}, {"a"}]', [("all_to_all", 128)]),
        ('[{"a"}, {"b"}]', '[{"b"}, {"a"}]', [("collective_permute", 64)]),
    ],
)
def test_a_reshard_takes_the_cheapest_collective(before, after, expected):
    graph = "g (float[8, 8] x) => (float[8, 8] y) { y = Identity(x) }"
    assert exchanges(checked(graph, {"x": before, "y": after}, {"a": 2, "b": 2})) == expected


def test_a_sum_that_is_cut_again_is_scattered():
    graph = "g (float[8, 64] x, float[64, 8] w) => (float[8, 8] y) { y = MatMul(x, w) }"
    assert exchanges(checked(graph, {"x": '[{}, {"a"}]', "y": '[{"a"}, {}]'})) == [("reduce_scatter", 128)]


@pytest.mark.parametrize(
    "window", ["Conv<pads = [1, 1]>(x, w)", "MaxPool<kernel_shape = [3], pads = [1, 1]>(x)"]
)
def test_a_window_fetches_only_its_halo(window):
    graph = f"g (float[1, 2, 30] x, float[2, 2, 3] w) => (float[1, 2, 30] y) {{ y = {window} }}"
    assert exchanges(checked(graph, {"x": '[{}, {}, {"a"}]'}, {"a": 4})) == [("collective_permute", 8)] * 2


def test_the_tutorial_runs_on_threads_and_under_mpirun():
    threads = subprocess.check_output([sys.executable, TUTORIAL], text=True)
    job = mpirun(4, sys.executable, TUTORIAL)
    assert (job.returncode, job.stdout) == (0, threads), job.stderr
