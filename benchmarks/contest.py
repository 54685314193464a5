"""Timing several engines on the same cases, each in a process and an environment of its own.

They take turns, since the machine's speed drifts. Those that wait are suspended, so that their idle threads
do not spin. One that fails, crashes or hangs loses that case, and the table says why.
"""

import argparse
import json
import os
import select
import signal
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from models import CACHE
from reference import relative_error
from rivals import Case

FOLDER = CACHE.parent / "rivals"
PREPARE_SECONDS = 600
SLOW_SECONDS = 4  # An engine whose first run takes longer gets no other.


@dataclass(frozen=True)
class Rival:
    label: str
    engine: str  # A module of `rivals`.
    variant: str = ""
    venv: str = ""  # In Heddle's cache. By default, the environment of this process.
    environment: tuple[tuple[str, str], ...] = ()


REFERENCE = Rival("ONNX Runtime", "onnxruntime")


@dataclass
class Score:
    turns: list[float] = field(default_factory=list)
    error: float | None = None  # Relative to the reference's result.
    failure: tuple[str, str] | None = None  # What happened, and why.

    @property
    def seconds(self) -> float:
        return statistics.median(self.turns)


class WorkerError(Exception):
    pass


class Worker:
    """A rival's process. It runs only while it answers a request, and is started again if it is lost."""

    def __init__(self, rival: Rival, threads: int) -> None:
        self._rival, self._threads = rival, threads
        self._process: subprocess.Popen[str] | None = None

    def ask(self, *request: object, limit: float = PREPARE_SECONDS) -> Any:
        process = self._process = self._process or self._start()
        assert process.stdin and process.stdout
        process.send_signal(signal.SIGCONT)
        print(json.dumps(request, default=str), file=process.stdin, flush=True)
        has_answered = bool(select.select([process.stdout], [], [], limit)[0])
        if not has_answered or not (line := process.stdout.readline()):
            status = self.close()
            raise WorkerError(f"it ended with status {status}" if has_answered else f"over {limit:g} s")
        process.send_signal(signal.SIGSTOP)
        reply = json.loads(line)
        if "failure" in reply:
            raise WorkerError(reply["failure"])
        return reply["answer"]

    def close(self) -> int | None:
        if (process := self._process) is None:
            return None
        self._process = None
        process.kill()
        process.communicate()
        return process.returncode

    def _start(self) -> subprocess.Popen[str]:
        rival, threads = self._rival, str(self._threads)
        python = CACHE.parent / rival.venv / "bin" / "python" if rival.venv else Path(sys.executable)
        if not python.exists():
            raise WorkerError(f"there is no {rival.venv}")
        folder = FOLDER / rival.engine
        folder.mkdir(parents=True, exist_ok=True)
        paths = os.pathsep.join([str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")])
        environment = {"PYTHONPATH": paths, "OMP_NUM_THREADS": threads, "TVM_NUM_THREADS": threads}
        with (folder / "log.txt").open("a") as log:
            return subprocess.Popen(
                [python, "-m", "rivals", rival.engine, threads, folder, rival.variant],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                env=os.environ | environment | dict(rival.environment),
            )


def add_options(parser: argparse.ArgumentParser, limit: float) -> None:
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3, help="turns for each engine")
    parser.add_argument("--limit", type=float, default=limit, help="seconds for one run")
    parser.add_argument("--prepare", action="store_true", help="only export and compile, for a later run")


@contextmanager
def excusing(score: Score, what: str) -> Iterator[None]:
    try:
        yield
    except WorkerError as error:
        score.failure = (what, str(error))


class Contest:
    """`scores` has a place for every case and rival. Nothing more is asked of one that has a failure."""

    def __init__(self, rivals: list[Rival], cases: list[Case], options: argparse.Namespace) -> None:
        self.scores = {case: {rival: Score() for rival in rivals} for case in cases}
        self.versions: dict[Rival, str] = {}
        self._options = options
        self._workers = {rival: Worker(rival, options.threads) for rival in rivals}

    def __enter__(self) -> "Contest":
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self._workers.values():
            worker.close()

    def start(self) -> None:
        """Finds out who is installed."""

        def greet(rival: Rival) -> None:
            try:
                self.versions[rival] = self._workers[rival].ask("version")
            except WorkerError as error:
                for row in self.scores.values():
                    row[rival].failure = ("not installed", str(error))

        with ThreadPoolExecutor(self._options.threads) as pool:
            list(pool.map(greet, self._workers))

    def prepare(self, cases: list[Case], rivals: list[Rival]) -> None:
        """Has those rivals compile what they keep on disk, with a process for each core."""

        def prepare_share(rival: Rival, share: list[Case]) -> None:
            worker = Worker(rival, self._options.threads)
            try:
                for case in share:
                    if not (score := self.scores[case][rival]).failure:
                        with excusing(score, "did not compile"):
                            worker.ask("prepare", *astuple(case))
            finally:
                worker.close()

        count = self._options.threads
        with ThreadPoolExecutor(count) as pool:
            jobs = [
                pool.submit(prepare_share, rival, cases[i::count]) for rival in rivals for i in range(count)
            ]
            for job in jobs:
                job.result()

    def measure(self, case: Case, turn_seconds: float) -> None:
        print(f"timing {case.name} at batch {case.batch}", file=sys.stderr)
        scores, limit = self.scores[case], self._options.limit

        def standing() -> list[tuple[Worker, Score]]:
            return [(self._workers[rival], score) for rival, score in scores.items() if not score.failure]

        def load(entry: tuple[Worker, Score]) -> None:
            with excusing(entry[1], "did not load"):
                entry[0].ask("load", *astuple(case))

        with ThreadPoolExecutor(self._options.threads) as pool:
            list(pool.map(load, standing()))
        first_runs = []
        for worker, score in standing():
            with excusing(score, "did not finish"):
                first_runs.append((worker, score, worker.ask("run", limit=limit)))
        for _ in range(self._options.rounds):
            for worker, score, seconds in first_runs:
                if seconds > SLOW_SECONDS:
                    score.turns = [seconds]
                elif not score.failure:
                    with excusing(score, "did not finish"):
                        score.turns.append(worker.ask("turn", turn_seconds, limit=limit + turn_seconds))
        self._compare_results(scores)

    def _compare_results(self, scores: dict[Rival, Score]) -> None:
        results = {}
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "result.npy"
            for rival, score in scores.items():
                if not score.failure:
                    with excusing(score, "gave no result"):
                        self._workers[rival].ask("save_result", path)
                        results[rival] = {"result": np.load(path)}
        if REFERENCE in results:
            for rival in results.keys() - {REFERENCE}:
                scores[rival].error = relative_error(results[rival], results[REFERENCE])
