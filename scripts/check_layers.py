"""Checks that each folder includes only what the architecture allows it."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# What each folder under src/ may use, directly or through another.
USES = {
    "support": [],
    "runtime": ["support"],
    "c_api": ["runtime"],
    "memory": ["support"],
    "tir": ["support"],
    "schedule": ["tir"],
    "codegen": ["tir"],
    "topi": ["schedule"],
    "relay": ["topi"],
    "importer": ["relay"],
    "emulator": ["runtime"],
    "tune": ["topi", "codegen", "runtime"],
    "driver": ["importer", "codegen", "memory", "emulator", "tune"],
}
PUBLIC_HEADER_OWNERS = {
    "heddle/array.h": "support",
    "heddle/error.h": "support",
    "heddle/progress.h": "support",
    "heddle/c_api.h": "c_api",
    "heddle/dlpack.h": "runtime",
    "heddle/npy.h": "runtime",
    "heddle/report.h": "runtime",
    "heddle/runtime.h": "runtime",
    "heddle/trials.h": "runtime",
    "heddle/tuning.h": "tune",
    "heddle/emulator.h": "emulator",
    "heddle/sharding.h": "support",
    "heddle/memory.h": "memory",
    "heddle/autodiff.h": "driver",
    "heddle/compute.h": "driver",
    "heddle/kernel.h": "driver",
    "heddle/optimizers.h": "support",
    "heddle/training.h": "driver",
    "heddle/heddle.h": "driver",
}
# Headers that are slow to compile, and the only places where each may appear.
CONFINED_LIBRARIES = {
    "llvm": ["src/codegen/llvm", "src/emulator/amdgpu"],
    "llvm-c": ["src/codegen/llvm"],
    "lld": ["src/codegen/llvm"],
    "google": ["src/importer"],
    "onnx": ["src/importer"],
}
INCLUDE = re.compile(r'\s*#\s*include\s*["<](.+?)[">]')


def reachable_from(folder: str) -> set[str]:
    return {folder}.union(*(reachable_from(used) for used in USES[folder]))


def objection(file: Path, header: str) -> str | None:
    """Why `file`, given relative to the root, may not include `header`."""
    if "/" not in header:
        return None
    top = header.split("/")[0]
    if ".." in header.split("/"):
        return "spell the path from src/ or include/"
    if top in CONFINED_LIBRARIES and not any(map(file.is_relative_to, CONFINED_LIBRARIES[top])):
        return f"only {' and '.join(CONFINED_LIBRARIES[top])} may"
    if file.parts[0] != "src":
        return "only public headers may be used here" if top in USES else None
    folder = file.parts[1]
    if folder not in USES:
        return f"src/{folder} is not in the table of layers"
    if top == "heddle" and header not in PUBLIC_HEADER_OWNERS:
        return "it is not in the table of public headers"
    owner = PUBLIC_HEADER_OWNERS.get(header, top)
    if owner in USES and owner not in reachable_from(folder):
        return f"{folder} may not use {owner}"
    return None


def violations(root: Path) -> Iterator[str]:
    for folder in ("include", "src", "tools", "python"):
        for path in sorted([*(root / folder).rglob("*.h"), *(root / folder).rglob("*.cpp")]):
            file = path.relative_to(root)
            for number, line in enumerate(path.read_text().splitlines(), start=1):
                if (include := INCLUDE.match(line)) and (reason := objection(file, include[1])):
                    yield f"{file}:{number}: cannot include {include[1]}: {reason}"


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path.cwd())) or 0)
