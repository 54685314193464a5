"""Serves one engine to a contest: each line of input names a request, and each line of output answers one."""

import importlib
import json
import os
import statistics
import sys
import time
import traceback
from pathlib import Path
from typing import Any

import numpy as np

from rivals import Case, Loaded, RefusalError, Settings


class Server:
    def __init__(self, engine: str, settings: Settings) -> None:
        self._engine = importlib.import_module(f"rivals.{engine}")
        self._settings = settings
        self._loaded: Loaded

    def version(self) -> str:
        return str(self._engine.version())

    def prepare(self, *case: Any) -> None:
        if hasattr(self._engine, "prepare"):
            self._engine.prepare(self._case(*case), self._settings)

    def load(self, *case: Any) -> None:
        vars(self).pop("_loaded", None)  # Frees the last model first.
        self._loaded = self._engine.load(self._case(*case), self._settings)

    def run(self) -> float:
        start = time.perf_counter()
        self._loaded.run()
        return time.perf_counter() - start

    def turn(self, seconds: float) -> float:
        """The first run refills the caches, so it counts only if there is time for no other."""
        samples = [self.run()]
        deadline = time.perf_counter() + seconds - samples[0]
        while time.perf_counter() < deadline:
            samples.append(self.run())
        return statistics.median(samples[1:] or samples)

    def save_result(self, path: str) -> None:
        np.save(path, self._loaded.result())

    @staticmethod
    def _case(name: str, batch: int, model: str, inputs_file: str) -> Case:
        return Case(name, batch, Path(model), Path(inputs_file))


def describe(error: Exception) -> str:
    if isinstance(error, RefusalError):
        return str(error)
    return f"{type(error).__name__}: {str(error).strip().partition(os.linesep)[0][:160]}"


def main(engine: str, threads: str, folder: str, variant: str) -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Whatever an engine prints goes to the log.
    server = None
    for line in sys.stdin:
        request, *arguments = json.loads(line)
        try:
            server = server or Server(engine, Settings(int(threads), Path(folder), variant))
            reply = {"answer": getattr(server, request)(*arguments)}
        except Exception as error:
            traceback.print_exc()
            reply = {"failure": describe(error)}
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
