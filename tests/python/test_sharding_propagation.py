"""Annotations, and the shardings that follow from them."""

import json
import re

import onnx
import pytest

import heddle
from sample_models import AFFINE, parse
from sharding_cases import CASES
from test_commands import call

MESH = {"a": 2, "b": 4}


def propagate(graph, shardings, mesh=MESH, **options):
    return heddle.propagate_shardings(parse(graph), mesh=mesh, shardings=shardings, **options)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_gives_what_shardy_gives(case):
    found = heddle.propagate_shardings(heddle.from_onnx(case.model), **case.options)
    assert {name: found[name] for name in case.expected} == case.expected


@pytest.mark.parametrize(
    ("before", "after", "sharding", "expected"),
    [
        ([3, 16], [4, 12], '[{}, {"b", "a"}]', "[{}, {}]"),
        ([3, 8], [4, 3, 2], '[{}, {"b", "a"}]', "[{}, {}, {}]"),
        ([2, 3, 8], [3, 2, 8], '[{"a"}, {}, {"b"}]', '[{}, {}, {"b"}]'),
        ([3, 8], [2, 3, 4], '[{}, {"a", "b"}]', '[{}, {}, {"b"}]'),
    ],
)
def test_a_reshape_whose_dimensions_part_and_meet_again(before, after, sharding, expected):
    """Here too the answers are Shardy's."""
    shape = f"int64[{len(after)}] shape = {{{str(after)[1:-1]}}}"
    graph = f"g (float{before} x) => (float{after} y) <{shape}> {{ y = Reshape(x, shape) }}"
    assert propagate(graph, {"x": sharding})["y"] == expected


def test_an_open_and_empty_annotation_yields_to_its_group():
    graph = "g (float[8] x, float[8] y) => (float[8] z) { z = Neg(y) }"
    assert propagate(graph, {"x": '[{"a"}]', "z": "[{?}]"}, groups=[["x", "z"]])["y"] == '[{"a"}]'


def test_a_name_wins_over_a_glob_and_a_later_glob_over_an_earlier():
    found = propagate(AFFINE, {"shifted": '[{"a"}, {}]', "[wxs]*": '[{}, {"a"}]', "x*": '[{"b"}, {}]'})
    assert (found["shifted"], found["w"], found["x"]) == ('[{"a"}, {}]', '[{}, {"a"}]', '[{"b"}, {}]')


def test_axes_of_one_device_are_dropped():
    assert propagate(AFFINE, {"x": '[{"one", "a"}, {}]'}, {"one": 1, "a": 2})["y"] == '[{"a"}, {}]'


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shardings": {"x": '[{"c"}, {}]'}}, 'of "x": unknown axis "c": the mesh is a=2,b=4'),
        ({"shardings": {"q*": "[{}, {}]"}}, 'unknown value "q*"'),
        ({"groups": [["x", "q"]]}, 'unknown value "q"'),
        ({"shardings": {"x": '[{"a"}, {"a"}]'}}, 'axis "a" is used twice'),
        ({"shardings": {"x": '[{"b"}, {"b":(2)2}]'}}, 'axis "b" is used twice'),
        ({"shardings": {"x": '[{"a"}, {}], replicated={"a"}'}}, 'axis "a" is used twice'),
        ({"shardings": {"x": '[{"a"}]'}}, 'has rank 1, but "x" is f32[2, 3], of rank 2'),
        ({"shardings": {"x": '[{"b":(1)3}, {}]'}}, '"b":(1)3 is not a sub-axis of an axis of size 4'),
        ({"shardings": {"x": "[{a}, {}]"}}, "expected an axis in double quotes, or '?' at 'a}, {}]'"),
        ({"shardings": {"x": '[{"a"}, {}'}}, "expected ']' at the end"),
        ({"shardings": {"x": "[{}p1, {}]"}}, "a closed, empty dimension cannot have a priority"),
        ({"groups": [["x", "b"]]}, 'must have one rank, but "x" is f32[2, 3] and "b" is f32[2]'),
        ({"mesh": {}, "shardings": {"x": "[{}, {}]"}}, "sharding needs a mesh"),
        ({"mesh": {"a": 0}}, 'mesh axis "a" has size 0'),
        ({"mesh": {"a": 2**40, "b": 2**40}}, "has more than 65536 devices"),
    ],
)
@pytest.mark.parametrize("function", [heddle.propagate_shardings, heddle.compile])
def test_refuses_a_bad_annotation(function, options, message):
    with pytest.raises(heddle.Error, match=re.escape(message)):
        function(parse(AFFINE), **{"mesh": MESH} | options)


@pytest.mark.parametrize(
    ("mesh", "message"), [({}, "needs a mesh"), ({"a": 0}, "has size 0"), ({"b": 2}, 'unknown axis "a"')]
)
def test_open_shapes_do_not_put_off_the_check_of_a_mesh(mesh, message):
    model = parse("g (float[n] x) => (float[n] y) { y = Neg(x) }")
    with pytest.raises(heddle.Error, match=message):
        heddle.compile(model, mesh=mesh, shardings={"x": '[{"a"}]'})


def test_flags_and_a_file_annotate_alike(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(parse(AFFINE), "m.onnx")
    options = {"mesh": {"b": 3, "a": 2}, "shardings": {"w": '[{"b"}, {"a"}]'}, "groups": [["y", "shifted"]]}
    (tmp_path / "s.json").write_text(json.dumps(options))
    flags = """--mesh b=3,a=2 --shard 'w=[{"b"},{"a"}]' --shard-group y,shifted"""
    report = heddle.compile("m.onnx", **options).report()
    for way in (flags, "--shardings s.json"):
        assert json.loads(call(f"heddle inspect m.onnx --json {way}").stdout) == report

    call(f"heddle compile m.onnx -o m.heddle {flags}")
    shown = call("heddle inspect m.heddle").stdout
    assert "b=3,a=2 (6 ranks" in shown
    assert re.search(r'^x +\[\{\}, \{"b"\}\]$', shown, re.MULTILINE)
    assert re.search(r'all_reduce +8 +"product" from .*unreduced=\{"b"\} to .* at MatMul "project"', shown)
