"""Times the six models in Heddle, ONNX Runtime, OpenVINO, PyTorch and Apache TVM."""

import argparse
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import heddle
from contest import FOLDER, REFERENCE, Contest, Rival, add_options
from models import MODELS, Export, sample_inputs
from rivals import Case
from scoreboard import exit_status, print_means, print_table, print_versions

TURN_SECONDS = 0.3
# PyTorch's tuning guide asks for an allocator that keeps freed memory. This makes glibc's do so.
KEEP_MEMORY = (("GLIBC_TUNABLES", f"glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold={1 << 34}"),)
PEERS = {
    "ort": REFERENCE,
    "openvino": Rival("OpenVINO", "openvino", venv="peers-venv"),
    "pytorch": Rival("PyTorch eager", "pytorch", venv="export-venv", environment=KEEP_MEMORY),
    "inductor": Rival("torch.compile", "pytorch", "inductor", venv="export-venv", environment=KEEP_MEMORY),
    "tvm": Rival("TVM untuned", "tvm", venv="peers-venv"),
}


def make_case(export: Export) -> Case:
    inputs_file = FOLDER / f"{export.name}.npz"
    np.savez(inputs_file, allow_pickle=False, **sample_inputs(export.model, batch=export.batch))
    return Case(export.model, export.batch, export.fetch(), inputs_file)


def excuse_the_slow(contest: Contest, case: Case, limit: float) -> None:
    """Spares the compiling and the wait, where a smaller batch shows that a run would pass the limit."""
    for earlier, row in contest.scores.items():
        if earlier.name != case.name or earlier.batch >= case.batch:
            continue
        for rival, score in row.items():
            is_over = score.failure == ("did not finish", f"over {limit:g} s")
            if is_over or (score.turns and score.seconds * case.batch / earlier.batch > limit):
                reason = f"batch {earlier.batch} puts it over {limit:g} s"
                contest.scores[case][rival].failure = ("not run", reason)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 8])
    parser.add_argument(
        "--peers", nargs="+", choices=PEERS, default=[key for key in PEERS if key != "inductor"]
    )
    parser.add_argument("--tuning-db", type=Path, help="adds a column for Heddle with this database")
    parser.add_argument("--tune", type=float, metavar="SECONDS", help="first tunes each row for this long")
    add_options(parser, limit=20)
    arguments = parser.parse_args()
    if arguments.tune and not arguments.tuning_db:
        parser.error("--tune needs --tuning-db")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    batches = sorted(set(arguments.batches))
    rivals = [Rival("Heddle", "heddle")]
    if arguments.tuning_db:
        rivals.append(Rival("Heddle tuned", "heddle", str(arguments.tuning_db)))
    rivals += dict.fromkeys([REFERENCE, *(PEERS[key] for key in arguments.peers)])
    compilers = [rival for rival in rivals if rival.engine == "tvm"]

    FOLDER.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(arguments.threads) as pool:
        exports = [Export(model, batch=batch) for batch in batches for model in arguments.models]
        cases = list(pool.map(make_case, exports))
    for case in cases if arguments.tune else []:
        heddle.tune(case.model, budget_seconds=arguments.tune, tuning_db=arguments.tuning_db)

    with Contest(rivals, cases, arguments) as contest:
        contest.start()
        if arguments.prepare:
            contest.prepare(cases, compilers)
            return 0
        for batch in batches:
            group = [case for case in cases if case.batch == batch]
            for case in group:
                excuse_the_slow(contest, case, arguments.limit)
            contest.prepare(group, compilers)
            for case in group:
                contest.measure(case, TURN_SECONDS)

    print_table(contest, ["model", "batch"], lambda case: [case.name, str(case.batch)])
    for batch in batches:
        print_means([row for case, row in contest.scores.items() if case.batch == batch], f"at batch {batch}")
    print_versions(contest, arguments.threads)
    return exit_status(contest)


if __name__ == "__main__":
    sys.exit(main())
