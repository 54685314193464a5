"""Tuning sessions and their database, from Python and the command line. No test here depends on a timing."""

import json
import os
import pty
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
import warnings
from contextlib import closing, suppress
from pathlib import Path

import onnx
import pytest

import heddle
from tuning_models import assert_is_right, layers, rows

TESTS = Path(__file__).parent
BIN = Path(heddle.__file__).parents[2] / "bin"
GPU = "nvptx:sm_80"

pytestmark = pytest.mark.filterwarnings("ignore:the budget")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(rows(), "rows.onnx")
    onnx.save(layers(), "layers.onnx")


def call(line, status=0):
    program, *arguments = line.split()
    result = subprocess.run([BIN / program, *arguments], capture_output=True, text=True, check=False)
    assert result.returncode == status, result.stderr
    return result


def tune(model, target="cpu", **options):
    return heddle.tune(model, target, **{"tuning_db": "t.db", "progress": False, **options})


def query(sql):
    with closing(sqlite3.connect("t.db", timeout=60)) as database, database:
        return database.execute(sql).fetchall()


def schedules(module):
    return {kernel["schedule"] for kernel in module.report()["kernels"]}


def start_session(**streams):
    command = [BIN / "heddle", "tune", "layers.onnx", "--budget", "5m", "--tuning-db", "t.db"]
    return subprocess.Popen(
        command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), **streams
    )


def wait_for_trials(session):
    while session.poll() is None:
        with suppress(sqlite3.OperationalError):  # The tables are not there yet.
            if Path("t.db").exists() and (trials := query("SELECT kernel, choices FROM trials")):
                return trials
        time.sleep(0.05)
    raise AssertionError("the session ended with no trial")


def test_a_record_serves_every_model_with_that_kernel():
    (kernel,) = tune(rows())["kernels"]
    assert kernel["candidates"] > 0
    assert kernel["failures"] == 0

    renamed = rows(name="probabilities")
    module = heddle.compile(renamed, tuning_db="t.db", require_tuned=True)
    assert schedules(module) == {"measured"}
    assert_is_right(module, renamed, 48)

    assert schedules(heddle.compile(rows(count=47), tuning_db="t.db")) == {"default"}
    with pytest.raises(heddle.Error, match=r'"t\.db" has no usable record of'):
        heddle.compile(rows(count=47), tuning_db="t.db", require_tuned=True)
    with pytest.raises(heddle.Error, match="require_tuned needs optimize"):
        heddle.compile(renamed, tuning_db="t.db", require_tuned=True, optimize=False)


def test_the_command_prints_plain_lines_and_a_table():
    result = call("heddle tune rows.onnx --budget 1m --tuning-db t.db")
    assert " left, " in result.stderr
    assert "faster so far" in result.stderr
    assert "\r" not in result.stderr
    assert result.stdout.split()[:5] == ["kernel", "launches", "share", "tried", "speedup"]
    assert "as fast as a whole" in result.stdout

    again = json.loads(call("heddle tune rows.onnx --tuning-db t.db --json").stdout)
    assert again["resumed"] > 0
    assert again["kernels"][0]["schedule"] == "measured"


def test_a_terminal_gets_a_bar(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    ours, theirs = pty.openpty()
    with start_session(stderr=theirs) as session, os.fdopen(ours, "rb", buffering=0) as terminal:
        os.close(theirs)
        shown = b""
        while b"faster so far" not in shown:
            shown += terminal.read(4096)
        session.kill()
    assert b"\r" in shown
    assert b"\n" not in shown


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_session_loses_nothing(number):
    with start_session(stderr=subprocess.DEVNULL) as session:
        before = wait_for_trials(session)
        session.send_signal(number)
    assert session.returncode == -number
    assert tune(layers(), budget_seconds=0.01)["resumed"] >= len(set(before))
    assert_is_right(heddle.compile(layers(), tuning_db="t.db"), layers(), 37)


def test_sessions_share_a_database_at_once():
    with start_session(stderr=subprocess.DEVNULL) as session:
        theirs = wait_for_trials(session)
        tune(rows())
        assert session.poll() is None
        session.kill()
    assert set(theirs) < set(query("SELECT kernel, choices FROM trials"))
    assert schedules(heddle.compile(rows(), tuning_db="t.db", require_tuned=True)) == {"measured"}


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        ("trace = 'split i 7'", "stale"),
        ("""choices = '{"no_such_parameter": 3}'""", "stale"),
        ("choices = 'nonsense'", "stale"),
        ("target = 'cpu:other'", "another target, cpu:other"),
    ],
)
def test_a_record_that_does_not_fit_is_skipped_with_a_warning(change, warning):
    tune(rows(), budget_seconds=0.01)
    query(f"UPDATE records SET {change}")
    assert warning in call("heddle compile rows.onnx -o m --tuning-db t.db").stderr
    assert schedules(heddle.load("m")) == {"default"}
    assert_is_right(heddle.load("m"), rows(), 48)
    assert warning in call("heddle compile rows.onnx -o m --tuning-db t.db --require-tuned", 1).stderr


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda data: data[:5000], "is damaged"),
        (lambda data: data[:4096] + b"\xff" * (len(data) - 4096), "is damaged"),
        (lambda data: b"Notes.\n", "is not a tuning database"),
        (lambda data: data[:68] + bytes(4) + data[72:], "another program's SQLite file"),
        (lambda data: data[:63] + b"\x09" + data[64:], "format version 9, which is newer"),
    ],
)
def test_a_damaged_database_is_an_error_and_is_left_untouched(damage, complaint):
    tune(rows(), budget_seconds=0.01)
    damaged = damage(Path("t.db").read_bytes())
    Path("t.db").write_bytes(damaged)
    for use in tune, lambda model: heddle.compile(model, tuning_db="t.db"):
        with pytest.raises(heddle.Error, match=complaint):
            use(rows())
    assert Path("t.db").read_bytes() == damaged


def test_with_no_card_the_records_are_estimates():
    tune(rows(count=8), GPU, device="emulator")
    module = heddle.compile(rows(count=8), GPU, tuning_db="t.db", require_tuned=True)
    assert schedules(module) == {"estimated"}
    assert_is_right(module, rows(count=8), 8, device="emulator")


def test_a_bundle_goes_to_a_runner_and_its_results_come_back():
    call("heddle tune rows.onnx --budget 1m --tuning-db t.db --bundle out")
    assert "no results yet" in call("heddle tune --results out --tuning-db t.db", 1).stderr
    Path("out").rename("runner")
    call("heddle-run --tune runner")
    assert heddle.import_tuning("runner/results.json", "t.db")["kernels"][0]["candidates"] > 0
    module = heddle.compile(rows(), tuning_db="t.db", require_tuned=True)
    assert schedules(module) == {"measured"}
    assert_is_right(module, rows(), 48)


def test_a_database_of_the_first_format_still_serves():
    """It is never made again. Its records go stale if the rules change, so that must be rare and meant."""
    shutil.copy(TESTS / "saved" / "format-1.db", "t.db")
    with warnings.catch_warnings(action="error"):
        module = heddle.compile(layers(), GPU, tuning_db="t.db", require_tuned=True)
    assert schedules(module) == {"estimated"}
    assert module.source("tir") != heddle.compile(layers(), GPU).source("tir")
    assert_is_right(module, layers(), 37, device="emulator")
    assert tune(layers(), GPU, device="emulator", budget_seconds=0.01)["resumed"] > 0


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"tuning_db": None}, "needs a database"),
        ({"tuning_db": "no/such/folder.db"}, "no/such/folder.db"),
        ({"budget_seconds": 0}, "positive number of seconds"),
        ({"budget_seconds": "long"}, "budget_seconds"),
        ({"target": ["cpu", GPU]}, "one target at a time"),
        ({"optimize": False}, "nothing to tune"),
    ],
)
def test_a_wrong_call_names_its_cause(options, complaint):
    with pytest.raises(heddle.Error, match=complaint):
        tune(rows(), **options)


def test_the_tutorial_runs():
    subprocess.run([sys.executable, TESTS.parents[1] / "tutorials" / "tuning.py", "2"], check=True)
