#!/usr/bin/env python3
"""Rewrites the table in docs/operators.md from the importer's rows. With --check, fails if it is stale."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs" / "operators.md"
TABLE = re.compile(r"^\| Family \| Operators \|\n(?:\|.*\n)+", re.MULTILINE)


def table() -> str:
    """One line for each `<family>_operators` function that lists rows."""
    lines = ["| Family | Operators |", "|---|---|"]
    for source in sorted((ROOT / "src" / "importer" / "operators").glob("*.cpp")):
        for family, rows in re.findall(
            r"^Operators (\w+)_operators\(\) \{(.*?)^\}", source.read_text(), re.M | re.S
        ):
            names = ", ".join(f"`{name}`" for name in sorted(re.findall(r'\{"([A-Z]\w*)",', rows)))
            lines.append(
                f"| [{family.replace('_', ' ').capitalize()}](../{source.relative_to(ROOT)}) | {names} |"
            )
    return "\n".join(lines) + "\n"


def main() -> None:
    old = DOCS.read_text()
    new = TABLE.sub(lambda _: table(), old)
    if sys.argv[1:] != ["--check"]:
        DOCS.write_text(new)
    elif new != old:
        sys.exit("the table in docs/operators.md is stale; run scripts/operator_table.py")


if __name__ == "__main__":
    main()
