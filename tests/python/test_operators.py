"""Each operator alone, against ONNX Runtime or the specification."""

import re
import subprocess
import sys
from pathlib import Path

import onnx.defs
import pytest
from onnx import helper

import heddle
from control_models import MODELS, model_of
from operator_cases import CASES, Case
from oracle import assert_same

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs" / "operators.md"


@pytest.mark.parametrize("optimize", [True, False], ids=["optimized", "plain"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.op}-")
def test_gives_the_right_answer(case, optimize):
    assert_same(case.run(optimize=optimize), case.expected())


@pytest.fixture(scope="module")
def supported():
    """The importer's table: a model with every ONNX operator is refused with a list of those it lacks."""
    known = {schema.name for schema in onnx.defs.get_all_schemas() if schema.domain == ""}
    model = Case("Identity").model()
    model.graph.node.extend(helper.make_node(op, [], [op]) for op in known)
    with pytest.raises(heddle.Error, match="unsupported operators") as refusal:
        heddle.from_onnx(model)
    return known - set(re.findall(r"(\w+) \(node", str(refusal.value)))


def test_every_supported_operator_has_a_case(supported):
    in_larger_models = {node.op_type for text in MODELS.values() for node in model_of(text).graph.node}
    assert {case.op for case in CASES} | in_larger_models | {"GRU", "LSTM", "RNN"} == supported


def test_the_docs_list_exactly_the_supported_operators(supported):
    section = DOCS.read_text().split("## Supported operators")[1].split("\n## ")[0]
    assert sorted(re.findall(r"`(\w+)`", section)) == sorted(supported)
    subprocess.run([sys.executable, ROOT / "scripts" / "operator_table.py", "--check"], check=True)
