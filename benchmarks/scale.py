"""Prints how the time and the peak memory of `heddle compile` grow with the number of nodes."""

import argparse
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import onnx

from compile_cost import measure
from large_graphs import FORMS, large_model


def save(form: str, nodes: int, path: Path) -> None:
    onnx.save(large_model(form, nodes), path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=FORMS, default=FORMS)
    parser.add_argument("--nodes", nargs=2, type=int, default=[2_000, 20_000], metavar=("FEW", "MANY"))
    arguments = parser.parse_args()

    few, many = arguments.nodes
    print(f"| graph | seconds at {few} | at {many} | ratio | peak MB at {few} | at {many} | ratio |")
    print("|:--|--:|--:|--:|--:|--:|--:|")
    for form in arguments.models:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "model.onnx"
            costs = []
            for nodes in arguments.nodes:
                # A child's peak memory starts at its parent's, so this process must stay small.
                with ProcessPoolExecutor(1) as pool:
                    pool.submit(save, form, nodes, path).result()
                costs.append(measure(path))
        (short, small), (long, large) = costs
        times = f"{short:.2f} | {long:.2f} | {long / short:.1f}"
        print(f"| {form} | {times} | {small:.0f} | {large:.0f} | {large / small:.1f} |", flush=True)


if __name__ == "__main__":
    main()
