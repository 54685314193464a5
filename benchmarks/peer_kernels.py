"""Times matmul, convolution, softmax and layer norm in Heddle, oneDNN, Halide and ONNX Runtime."""

import argparse
import os
import re
import sys

import numpy as np
import onnx

from contest import FOLDER, REFERENCE, Contest, Rival, add_options
from kernel_cases import KERNELS
from models import CACHE
from rivals import Case
from scoreboard import exit_status, print_means, print_table, print_versions

TURN_SECONDS = 0.1
AUTOSCHEDULERS = [Rival(f"Halide {name}", "halide", name) for name in ("Adams2019", "Mullapudi2016")]
LIBRARY_FOLDERS = filter(None, [os.environ.get("LD_LIBRARY_PATH"), str(CACHE.parent / "onednn" / "lib")])
ONEDNN_ENVIRONMENT = (
    ("LD_LIBRARY_PATH", os.pathsep.join(LIBRARY_FOLDERS)),
    ("OMP_PROC_BIND", "spread"),
    ("OMP_PLACES", "threads"),
)
PEERS = {"onednn": [Rival("oneDNN", "onednn", environment=ONEDNN_ENVIRONMENT)], "halide": AUTOSCHEDULERS}


def make_case(name: str) -> Case:
    stem = FOLDER / re.sub(r"\W+", "-", name)
    case = Case(name, 1, stem.with_suffix(".onnx"), stem.with_suffix(".npz"))
    onnx.save(KERNELS[name].model(), case.model)
    np.savez(case.inputs_file, allow_pickle=False, **KERNELS[name].inputs())
    return case


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="the rows whose names match")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    add_options(parser, limit=5)
    arguments = parser.parse_args()
    FOLDER.mkdir(parents=True, exist_ok=True)
    cases = [make_case(name) for name in KERNELS if re.search(arguments.only, name)]
    if not cases:
        parser.error(f"no row matches {arguments.only}")
    peers = [rival for key in dict.fromkeys(arguments.peers) for rival in PEERS[key]]

    with Contest([Rival("Heddle", "heddle"), *peers, REFERENCE], cases, arguments) as contest:
        contest.start()
        contest.prepare(cases, [rival for rival in peers if rival in AUTOSCHEDULERS])
        if arguments.prepare:
            return 0
        for case in cases:
            contest.measure(case, TURN_SECONDS)

    print_table(contest, ["kernel"], lambda case: [case.name])
    print_means(list(contest.scores.values()), f"of {len(cases)}")
    print_versions(contest, arguments.threads)
    return exit_status(contest)


if __name__ == "__main__":
    sys.exit(main())
