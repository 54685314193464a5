"""Checks and times this bundle, then times PyTorch on the same cases if it is installed.

Usage: python3 run.py [path to heddle-run] [its options, such as --device cuda:1]
"""

import importlib
import importlib.util
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

BUNDLE = Path(__file__).resolve().parent
RESULTS = BUNDLE / "results.xml"
FLOAT_TYPES = {"f16": "float16", "bf16": "bfloat16", "f32": "float32", "f64": "float64"}
TIMED_RUNS = 9


def heddle_milliseconds() -> dict[str, float]:
    return {
        case.attrib["name"]: float(kernel_time.attrib["value"])
        for case in ElementTree.parse(RESULTS).iter("testcase")
        for kernel_time in case.iter("property")
    }


def make_operand(torch: Any, operand: str, device: str) -> Any:
    """A random tensor of a type such as "f32[4,16]"."""
    dtype, _, shape = operand.partition("[")
    uniform = torch.rand(json.loads(f"[{shape}"), dtype=getattr(torch, FLOAT_TYPES[dtype]), device=device)
    return 2 * uniform - 1  # Signs that vary draw more power, and a card's clock follows that.


def milliseconds_of(torch: Any, work: Callable[[], object], device: str) -> float:
    if device == "cpu":
        began = time.perf_counter()
        work()
        return 1e3 * (time.perf_counter() - began)
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    work()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end))


def time_case(torch: Any, case: dict[str, Any], device: str) -> float:
    operands = [make_operand(torch, operand, device) for operand in case["operands"]]
    work = eval(f"lambda: {case['torch']}", {"torch": torch, "F": torch.nn.functional, "x": operands})
    precision = case["precision"]
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
    rounds = precision in ("f16", "bf16")
    with torch.autocast(device, getattr(torch, FLOAT_TYPES[precision]) if rounds else None, enabled=rounds):
        work()
        return statistics.median(milliseconds_of(torch, work, device) for _ in range(TIMED_RUNS))


def compare_with_torch(cases: list[dict[str, Any]], card: int) -> None:
    torch = importlib.import_module("torch")
    device = "cpu" if cases[0]["target"].startswith("cpu") else "cuda"  # PyTorch calls ROCm "cuda" too.
    if device == "cuda":
        if not torch.cuda.is_available():
            print("This PyTorch sees no GPU, so it was not timed.")
            return
        torch.cuda.set_device(card)
        torch.backends.cudnn.benchmark = True
    ours = heddle_milliseconds()
    print(f"\n{'case':<44}{'Heddle ms':>12}{'PyTorch ms':>12}{'speed-up':>10}")
    for case in cases:
        if case["torch"] and case["name"] in ours:
            try:
                milliseconds = time_case(torch, case, device)
                theirs = f"{milliseconds:>12.4f}{milliseconds / ours[case['name']]:>9.2f}x"
            except (AttributeError, RuntimeError, TypeError) as error:  # An older PyTorch lacks some of them.
                theirs = f"  {error}"
            print(f"{case['name']:<44}{ours[case['name']]:>12.4f}{theirs}")


def main(arguments: list[str]) -> int:
    command = arguments if arguments and not arguments[0].startswith("-") else ["heddle-run", *arguments]
    RESULTS.unlink(missing_ok=True)
    try:
        status = subprocess.call([*command, "--check", str(BUNDLE), "--junit", str(RESULTS)])
    except OSError as error:
        sys.exit(f"error: cannot run {command[0]}: {error.strerror}; give the path to heddle-run")
    if importlib.util.find_spec("torch") is None:
        print("PyTorch is not installed, so it was not timed.")
    elif RESULTS.exists():
        cards = [int(word.rpartition(":")[2]) for word in arguments if "cuda:" in word or "rocm:" in word]
        compare_with_torch(json.loads((BUNDLE / "cases.json").read_text()), cards[0] if cards else 0)
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
