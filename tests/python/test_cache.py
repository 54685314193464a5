"""The compile cache. A hit leaves its file as it is, so the folder shows what happened."""

import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

import heddle
from heddle import kernel as hk
from sample_models import AFFINE, OPEN_AFFINE, affine_answer, parse

HEDDLE = Path(heddle.__file__).parents[2] / "bin" / "heddle"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HEDDLE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("HEDDLE_CACHE_SIZE")
    return tmp_path / "cache"


def entries():
    return {path: path.stat().st_ino for path in Path("cache").glob("*.heddle-cache")}


def stores(*arguments, **options):
    """Whether compiling adds or replaces an entry."""
    before = entries()
    heddle.compile(*arguments, **options)
    return bool(entries().items() - before.items())


def test_a_second_compile_gives_the_stored_module(affine_path, x, y):
    first = heddle.compile(affine_path)
    assert len(stored := entries()) == 1
    second = heddle.compile(parse(AFFINE))
    assert entries() == stored
    assert (second.report(), second.source("asm")) == (first.report(), first.source("asm"))
    heddle.clear_cache()
    assert not entries()
    assert_array_equal(second.run({"x": x})["y"], y)


def test_a_hit_is_the_file_and_not_a_compile(affine_path, x, y):
    heddle.compile(affine_path)
    (entry,) = entries()
    heddle.compile(parse(AFFINE.replace("Relu", "Abs")), cache=False).save(entry)
    assert (heddle.compile(affine_path).run({"x": x})["y"] != y).any()


def test_whatever_could_change_the_module_changes_the_key():
    model = parse(OPEN_AFFINE)
    fixed = {"dims": {"batch": 2}}
    requests = [
        (model, fixed),
        (model, {"dims": {"batch": (1, 4)}}),
        (model, {"dims": {"batch": (1, 5)}}),
        (model, {"dims": {"batch": (1, 5, 2)}}),
        (model, fixed | {"optimize": False}),
        (model, fixed | {"outputs": ["shifted"]}),
        (model, fixed | {"target": "nvptx:sm_80"}),
        (model, fixed | {"target": "cuda:sm_80"}),
        (model, fixed | {"target": "cuda:sm_80", "precision": "f16"}),
        (model, fixed | {"memory_limit": "1MiB"}),
        (model, fixed | {"memory_limit": "1MiB", "prefetch": False}),
        (model, fixed | {"winograd": False}),
        (model, fixed | {"mesh": {"a": 2}}),
        (model, fixed | {"mesh": {"a": 2}, "shardings": {"x": '[{"a"}, {}]'}}),
        (heddle.vjp(heddle.from_onnx(model), ["x"]), fixed),
        (parse(OPEN_AFFINE.replace("-30", "-31")), fixed),
        (parse(OPEN_AFFINE.replace("[clamp]", "[renamed]")), fixed),
        (parse(OPEN_AFFINE.replace("Relu(", "LeakyRelu<alpha = 0.1>(")), fixed),
        (parse(OPEN_AFFINE.replace("Relu(", "LeakyRelu<alpha = 0.10000001>(")), fixed),
    ]
    assert [stores(graph, **options) for graph, options in requests] == [True] * len(requests)
    assert [stores(graph, **options) for graph, options in requests] == [False] * len(requests)


def test_external_data_counts_by_its_contents(x):
    model = parse(AFFINE)
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.ones((3, 2), np.float32), "w"))
    onnx.save(model, "m.onnx", save_as_external_data=True, location="data", size_threshold=0)
    heddle.compile("m.onnx")
    status = Path("data").stat()
    Path("data").write_bytes(np.arange(1, 7, dtype=np.float32).tobytes())
    os.utime("data", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert_array_equal(heddle.compile("m.onnx").run({"x": x})["y"], affine_answer(x))


def test_a_registered_operator_counts_by_what_it_defines_and_schedules(affine_path):
    def register(factor, schedule=None):
        hk.operator("", "Relu", schedule=schedule)(
            lambda x: hk.compute("y", x.shape, lambda i, j: x[i, j] * factor)
        )
        return stores(affine_path)

    try:
        assert [register(2), register(3), register(2)] == [True, True, False]
        assert [register(2, lambda s, loop=loop: s.unroll(loop)) for loop in "iji"] == [True, True, False]
    finally:
        hk.unregister("", "Relu")


def test_each_shape_of_an_open_module_is_stored(x):
    for _ in range(2):
        module = heddle.compile(parse(OPEN_AFFINE))
        for rows in (x, x[:1]):
            assert_array_equal(module.run({"x": rows})["y"], affine_answer(rows))
        assert len(entries()) == 2


def test_another_build_of_the_compiler_has_its_own_entries(affine_path):
    heddle.compile(affine_path)
    for _ in range(2):
        subprocess.run([HEDDLE, "inspect", affine_path], check=True, capture_output=True)
        assert len(entries()) == 2


def test_a_changed_toolkit_changes_the_key(affine_path, monkeypatch):
    shutil.copy(next(Path("/usr/lib").glob("*/amdgcn/bitcode/ocml.bc")), "ocml.bc")
    monkeypatch.setenv("HIP_DEVICE_LIB_PATH", str(Path.cwd()))
    assert [stores(affine_path, "rocm:gfx942") for _ in range(2)] == [True, False]
    with Path("ocml.bc").open("ab") as library:
        library.write(bytes(4))
    assert stores(affine_path, "rocm:gfx942")


def test_a_damaged_entry_is_replaced(affine_path, x, y):
    heddle.compile(affine_path)
    (entry,) = entries()
    whole = entry.read_bytes()
    weight = whole.index(np.float32([1, -30]).tobytes())
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in (0, weight, len(whole) - 9)]
    for damaged in [b"", whole[: len(whole) // 2], *flipped]:
        entry.unlink()
        entry.write_bytes(damaged)
        assert_array_equal(heddle.compile(affine_path).run({"x": x})["y"], y)
        assert entry.read_bytes() == whole


def test_a_cache_that_cannot_be_written_is_done_without(affine_path, folder, x, y, monkeypatch):
    Path("file").touch()
    monkeypatch.setenv("HEDDLE_CACHE_DIR", "file/cache")
    assert_array_equal(heddle.compile(affine_path).run({"x": x})["y"], y)

    monkeypatch.setenv("HEDDLE_CACHE_DIR", str(folder))
    model = parse(AFFINE)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(1 << 19, np.float32), "large"))
    onnx.save(model, "large.onnx")
    subprocess.run(
        [HEDDLE, "inspect", "large.onnx", "--value", "large"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20)),
        check=True,
        capture_output=True,
    )
    assert not list(folder.iterdir())


def test_the_least_recently_used_go_first_and_so_does_what_a_kill_left(folder, monkeypatch):
    first, second, third = (parse(AFFINE.replace("-30", bias)) for bias in "123")
    heddle.compile(first)
    monkeypatch.setenv("HEDDLE_CACHE_SIZE", str(int(2.5 * next(iter(entries())).stat().st_size)))
    for name in (".heddle-killed.tmp", ".heddle-growing.tmp", "notes.txt"):
        (folder / name).touch()
    os.utime(folder / ".heddle-killed.tmp", (0, 0))
    assert [stores(model) for model in (second, first, third, first, second)] == [
        True,
        False,
        True,
        False,
        True,
    ]
    assert len(entries()) == 2
    assert {path.name for path in folder.glob(".*")} == {".heddle-growing.tmp"}
    heddle.clear_cache()
    assert [path.name for path in folder.iterdir()] == ["notes.txt"]


def test_processes_that_store_and_clear_at_once_all_get_right_answers(affine_path, x, y):
    script = f"""
import sys, heddle, numpy
for turn in range(6):
    assert heddle.compile(sys.argv[1]).run({{"x": numpy.float32({x.tolist()})}})["y"].tolist() == {y.tolist()}
    if turn % 2: heddle.clear_cache()
"""
    processes = [subprocess.Popen([sys.executable, "-c", script, affine_path]) for _ in range(3)]
    assert [process.wait() for process in processes] == [0, 0, 0]


def test_it_can_be_turned_off_and_a_dump_always_compiles(affine_path, monkeypatch):
    assert not stores(affine_path, cache=False)
    subprocess.run([HEDDLE, "inspect", affine_path, "--no-cache"], check=True, capture_output=True)
    assert not entries()
    assert stores(affine_path)
    heddle.compile(affine_path, dump_dir="dump")
    assert list(Path("dump").iterdir())
    monkeypatch.setenv("HEDDLE_CACHE_SIZE", "0")
    assert not stores(affine_path, optimize=False)
    monkeypatch.setenv("HEDDLE_CACHE_SIZE", "plenty")
    with pytest.raises(heddle.Error, match='HEDDLE_CACHE_SIZE: "plenty" is not an amount'):
        heddle.compile(affine_path)


@pytest.mark.parametrize(
    "command", ["check --op Neg", "check m.onnx", "inspect m.onnx --no-cache --html m.html"]
)
def test_the_modules_that_a_command_makes_for_itself_are_not_kept(affine_path, command):
    affine_path.rename("m.onnx")
    subprocess.run([HEDDLE, *command.split()], check=True, capture_output=True)
    assert not entries()


def test_the_command_shows_and_clears_it(affine_path, folder):
    heddle.compile(affine_path)
    assert f"folder   {folder}\nmodules  1\n" in subprocess.check_output([HEDDLE, "cache"], text=True)
    assert "modules  0\n" in subprocess.check_output([HEDDLE, "cache", "--clear"], text=True)
