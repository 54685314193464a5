"""Writes valid inputs for each fuzzer to start from, into FOLDER/<reader>."""

import json
import re
import sys
from pathlib import Path

import numpy as np

TESTS = Path(__file__).parents[1]
sys.path.insert(0, str(TESTS / "python"))

import control_models  # noqa: E402
import heddle  # noqa: E402
from operator_cases import CASES  # noqa: E402
from sample_models import AFFINE, LOOKUP, OPEN_AFFINE, parse  # noqa: E402

LARGEST_BYTES = 16_000


def onnx(_scratch):
    yield from (case.model().SerializeToString() for case in CASES)
    for nodes in control_models.MODELS.values():
        yield control_models.model_of(nodes).SerializeToString()


def module(scratch):
    loop = control_models.model_of(next(iter(control_models.LOOPS.values())))
    for model, options in [
        (parse(AFFINE), {}),
        (parse(AFFINE), {"mesh": {"a": 2}, "shardings": {"w": '[{}, {"a"}]'}}),
        (parse(AFFINE), {"memory_limit": "1MiB"}),
        (parse(LOOKUP), {"target": "nvptx:sm_80"}),
        (parse(OPEN_AFFINE), {"dims": {"batch": (1, 8)}}),
        (parse("count (float[3] x, float[3] a) => (float[3] b) { b = Add(a, x) }"), {"state": {"b": "a"}}),
        (loop, {"dims": {"rows": (1, 4)}}),
    ]:
        heddle.compile(model, **options).save(scratch, strip=True)
        yield scratch.read_bytes()


def npy(scratch):
    for dtype in ("<f4", ">i8", "?", "<f2", "u1"):
        for shape, order, version in [((), "C", 1), ((2, 3), "F", 2), ((0, 2), "C", 3)]:
            with scratch.open("wb") as file:
                np.lib.format.write_array(file, np.ones(shape, dtype, order), (version, 0))
            yield scratch.read_bytes()


def ir(_scratch):
    for file in TESTS.rglob("*.*"):
        if file.suffix in (".h", ".cpp"):
            yield from re.findall(rb'R"\((func .*?)\)"', file.read_bytes(), re.DOTALL)
    for case in CASES[::40]:
        for target in ("cpu", "nvptx:sm_80"):
            yield heddle.compile(case.model(), target=target).source("tir").encode()


def sharding(_scratch):
    yield b'[{"a", ?}p1, {"b":(1)2}], replicated={"c":(2)2}, unreduced={"d"}'
    for line in (TESTS / "python" / "sharding_cases.jsonl").read_text().splitlines():
        yield from (text.encode() for text in json.loads(line)["annotations"].values())


def ptx(_scratch):
    for index, case in enumerate(CASES[::20]):
        target = "cuda:sm_80" if index % 2 else "nvptx:sm_80"
        yield heddle.compile(case.model(), target=target).source("asm").encode()


def write(folder, seeds):
    folder.mkdir(parents=True, exist_ok=True)
    for index, seed in enumerate(seeds(folder / "seed-0")):
        if len(seed) <= LARGEST_BYTES:
            (folder / f"seed-{index}").write_bytes(seed)


if __name__ == "__main__":
    for name in sys.argv[2:]:
        write(Path(sys.argv[1], name), globals()[name])
