"""Starting jobs under `mpirun`. As a script, it is one rank of a job that runs many saved modules."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

import heddle


def mpirun(ranks, *command, timeout=120):
    """A job that hangs fails the test by its time limit."""
    launcher = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-np", str(ranks)]
    environment = os.environ | {"PYTHONPATH": str(Path(heddle.__file__).parents[1])}
    environment["LSAN_OPTIONS"] = "detect_leaks=0"  # Open MPI never frees some of what it starts with.
    return subprocess.run(
        [*launcher, *command], capture_output=True, text=True, timeout=timeout, check=False, env=environment
    )


def run_on_ranks(folder, runs):
    """Takes a module and its inputs by name, and gives by name the outputs of each rank.

    Starting MPI takes longer than most runs, so the modules for one number of ranks share a job.
    """
    ranks_of = {name: module.report()["sharding"]["ranks"] for name, (module, _) in runs.items()}
    for name, (module, inputs) in runs.items():
        module.save(folder / f"{name}.heddle")
        np.savez(folder / f"{name}.npz", **inputs)
    for ranks in set(ranks_of.values()):
        names = [name for name in runs if ranks_of[name] == ranks]
        job = mpirun(ranks, sys.executable, __file__, folder, *names, timeout=120 + len(names))
        assert job.returncode == 0, job.stderr
    return {
        name: [dict(np.load(folder / f"{name}.{rank}.npz")) for rank in range(ranks)]
        for name, ranks in ranks_of.items()
    }


if __name__ == "__main__":
    for stem in (Path(sys.argv[1], name) for name in sys.argv[2:]):
        loaded = heddle.load(f"{stem}.heddle")
        np.savez(f"{stem}.{loaded.rank}.npz", **loaded.run(dict(np.load(f"{stem}.npz")), threads=1))
