"""Progress on a terminal, and Ctrl-C. Each test waits for the progress line, so the compile is under way."""

import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import onnx
import pytest

import heddle
from sample_models import parse

HEDDLE = Path(heddle.__file__).parents[2] / "bin" / "heddle"
ERASE_LINE = b"\r\x1b[K"
SCRIPT = """
import signal, sys, heddle, numpy
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    heddle.compile("slow.onnx", {}).run({{"x0": numpy.ones((50, 70), "float32")}})
except KeyboardInterrupt:
    print(heddle.compile(sys.argv[1]).run({{"x": numpy.ones((2, 3), "float32")}})["y"][0, 0])
"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    """A model of a thousand different kernels."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    layers = " ".join(
        f"a{n} = LeakyRelu<alpha = {n + 2}.5>(x{n}) x{n + 1} = Softmax<axis = {n % 2}>(a{n})"
        for n in range(1000)
    )
    onnx.save(parse(f"g (float[rows, 70] x0) => (float[rows, 70] x1000) {{ {layers} }}"), "slow.onnx")


def interrupt(command, number=signal.SIGINT):
    """Gives the exit status and the standard output."""
    before = set(Path().iterdir())
    ours, theirs = pty.openpty()
    with (
        subprocess.Popen(
            command,
            stdout=subprocess.PIPE,
            stderr=theirs,
            preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
        ) as process,
        os.fdopen(ours, "rb", buffering=0) as terminal,
    ):
        os.close(theirs)
        shown = terminal.read(4096)
        process.send_signal(number)
        output = process.communicate()[0]
        with suppress(OSError):  # How a terminal says that it is closed.
            while more := terminal.read(4096):
                shown += more
    assert set(Path().iterdir()) == before
    assert shown.startswith(b"\rcompiling ")
    assert shown.endswith(ERASE_LINE)
    return process.returncode, output


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_the_command_erases_its_progress_and_leaves_no_file(number):
    command = [HEDDLE, "compile", "slow.onnx", "--dim", "rows=50", "-o", "m.heddle"]
    assert interrupt(command, number) == (-number, b"")


@pytest.mark.parametrize("dims", ["dims={'rows': 50}", "dims={}"], ids=["in compile", "in run"])
def test_python_raises_keyboard_interrupt_and_goes_on_working(dims, affine_path):
    assert interrupt([sys.executable, "-c", SCRIPT.format(dims), affine_path]) == (0, b"10.0\n")
