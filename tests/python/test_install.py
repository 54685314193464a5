"""The packages, built and used from outside the checkout as a user does it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import heddle

ROOT = Path(__file__).parents[2]
BUILD = Path(heddle._native.__file__).parents[2]
SCRIPT = """
import sys, heddle, numpy
x = numpy.load("x.npy")
devices = {"cpu": "cpu", "cuda:sm_80": "emulator", "nvptx:sm_80": "emulator"}
results = [heddle.compile(sys.argv[1], t).run({"x": x}, device=d)["y"] for t, d in devices.items()]
numpy.save("out.npy", results)
"""
LANGUAGE_LIBRARIES = (
    "libc.so",
    "libm.so",
    "libdl.so",
    "librt.so",
    "libpthread.so",
    "libgcc_s.so",
    "libstdc++.so",
)


@pytest.fixture
def call(tmp_path, x):
    """Runs a command in a folder that holds x.npy, with nothing of the checkout in its environment."""
    np.save(tmp_path / "x.npy", x)
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    folders = [folder for folder in os.get_exec_path() if not Path(folder).is_relative_to(ROOT)]
    environment["PATH"] = os.pathsep.join(folders)

    def run(*command, cwd=tmp_path, **variables):
        done = subprocess.run(command, cwd=cwd, env=environment | variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
        return done.stdout

    return run


def commit_working_tree(call, repository):
    for name in call("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).exists():
            (repository / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, repository / name)
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for command in ["init"], ["add", "."], [*identity, "commit", "--message=Snapshot"]:
        call("git", *command, cwd=repository)


def assert_commands_work(call, folder, tmp_path, affine_path, y):
    call(folder / "heddle", "tune", affine_path, "--budget", "1s", "--tuning-db", "t.db")
    call(folder / "heddle", "compile", affine_path, "-o", "m.heddle", "--tuning-db", "t.db")
    call(folder / "heddle-run", "m.heddle", "--input", "x=x.npy", "--output-dir", "out")
    assert_array_equal(np.load(tmp_path / "out" / "y.npy"), y)


@pytest.mark.slow
def test_pip_installs_a_wheel_that_carries_its_libraries(call, tmp_path, affine_path, y):
    commit_working_tree(call, tmp_path / "repository")
    venv = tmp_path / "venv"
    call(sys.executable, "-m", "venv", venv)
    call(venv / "bin/pip", "install", f"heddle-compiler[cuda] @ git+file://localhost{tmp_path}/repository")

    (package,) = venv.glob("lib/*/site-packages/heddle")
    assert (package / "py.typed").exists()
    for program in *package.glob("_native.*.so"), package / "heddle-worker", venv / "bin/heddle-run":
        for name, _, path, *_ in (line.split() for line in call("ldd", program).splitlines() if "=>" in line):
            assert name.startswith(LANGUAGE_LIBRARIES) or Path(path).is_relative_to(venv), (program, path)

    assert_commands_work(call, venv / "bin", tmp_path, affine_path, y)
    call(venv / "bin/python", "-c", SCRIPT, affine_path, HEDDLE_CUDA_HOME=str(package.parent / "nvidia/cu13"))
    assert_array_equal(np.load(tmp_path / "out.npy"), [y] * 3)


@pytest.mark.slow
def test_a_cmake_project_finds_the_installed_libraries(call, tmp_path, affine_path, y):
    # Installed in one place and used in another, as a package manager would have it.
    call("cmake", "--install", BUILD, "--prefix", tmp_path / "staged")
    prefix = (tmp_path / "staged").rename(tmp_path / "prefix")
    assert_commands_work(call, prefix / "bin", tmp_path, affine_path, y)

    shutil.copytree(ROOT / "tests/consumer", tmp_path / "consumer")
    call("cmake", "-S", "consumer", "-B", "built", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    call("cmake", "--build", "built")
    call("built/compile", affine_path, "own.heddle")
    call("built/run", "own.heddle", "x.npy", "y.npy")
    assert_array_equal(np.load(tmp_path / "y.npy"), y)
    assert "LLVM" not in call("ldd", "built/run")
    assert "missing.heddle" in call("built/load_in_c", "missing.heddle")
    assert call("built/load_in_c", "own.heddle") == "loaded\n"
