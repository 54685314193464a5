"""Checks and times this bundle, then times PyTorch on the same cases if it is installed.

Usage: python3 run.py [path to heddle-run] [its options, such as --device cuda:1]
"""

import importlib
import importlib.util
import json
import re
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
TYPE_FAMILIES = {"f": "float", "bf": "bfloat", "i": "int", "u": "uint", "bool": "bool"}
TIMED_RUNS = 9
HEAD_START_CYCLES = 2_000_000


def heddle_milliseconds() -> dict[str, float]:
    return {
        case.attrib["name"]: float(kernel_time.attrib["value"])
        for case in ElementTree.parse(RESULTS).iter("testcase")
        for kernel_time in case.iter("property")
    }


def torch_type(torch: Any, dtype: str) -> Any:
    family = dtype.rstrip("0123456789")
    return getattr(torch, TYPE_FAMILIES[family] + dtype[len(family) :])


def make_operand(torch: Any, operand: str, device: str) -> Any:
    """A random tensor of a type such as "f32[4,16]"."""
    dtype, _, shape = operand.partition("[")
    uniform = torch.rand(json.loads(f"[{shape}"), device=device)
    if dtype == "bool":
        return uniform < 0.5
    # Signs that vary draw more power, and a card's clock follows that.
    return (2 * uniform - 1 if "f" in dtype else 100 * uniform).to(torch_type(torch, dtype))


def milliseconds_of(torch: Any, work: Callable[[], object], device: str) -> float:
    if device == "cpu":
        began = time.perf_counter()
        work()
        return 1e3 * (time.perf_counter() - began)
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    # The card is busy while the work is queued, so the events leave out the time that Python takes.
    torch.cuda._sleep(HEAD_START_CYCLES)
    start.record()
    work()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end))


def time_case(torch: Any, case: dict[str, Any], device: str) -> float:
    operands = [make_operand(torch, operand, device) for operand in case["operands"]]
    layouts = [operands]
    if "conv2d" in case["torch"]:  # PyTorch's tuning guide asks for this layout on tensor cores.
        layouts.append([x.to(memory_format=torch.channels_last) if x.dim() == 4 else x for x in operands])
    return min(time_expression(torch, case, layout, device) for layout in layouts)


def time_expression(torch: Any, case: dict[str, Any], operands: list[Any], device: str) -> float:
    work = eval(f"lambda: {case['torch']}", {"torch": torch, "F": torch.nn.functional, "x": operands})
    precision = case["precision"]
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
    rounds = precision in ("f16", "bf16")
    with torch.autocast(device, torch_type(torch, precision) if rounds else None, enabled=rounds):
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
    where = torch.cuda.get_device_name(card) if device == "cuda" else "the CPU"
    print(f"\nPyTorch {torch.__version__} on {where}")
    print(f"{'case':<44}{'Heddle ms':>12}{'PyTorch ms':>12}{'speed-up':>10}")
    for case in cases:
        if case["torch"] and case["name"] in ours:
            try:
                milliseconds = time_case(torch, case, device)
                theirs = f"{milliseconds:>12.4f}{milliseconds / ours[case['name']]:>9.2f}x"
            except (AttributeError, RuntimeError, TypeError) as error:  # An older PyTorch lacks some of them.
                theirs = "  " + str(error).partition("\n")[0]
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
        card = re.search(r"--device[ =](?:cuda|rocm):(\d+)", " ".join(arguments))
        compare_with_torch(json.loads((BUNDLE / "cases.json").read_text()), int(card[1]) if card else 0)
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
