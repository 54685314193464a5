"""Files as they come: whole, damaged, or spread over a folder."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import heddle
from operator_cases import Case, Weight, real
from oracle import assert_same
from sample_models import AFFINE, parse

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0123\nsize 90405214\n"
SERIALIZED = parse(AFFINE).SerializeToString()


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "is empty"),
        (SERIALIZED[: len(SERIALIZED) // 2], "is truncated or damaged"),
        (b"Not found\n", "is not an ONNX model"),
        (b"<!DOCTYPE html><html>Not found</html>", "is not an ONNX model: it is a web page"),
        (b"PK\x03\x04" + bytes(99), "is not an ONNX model: it is a zip archive"),
        (b'\x09\0\0\0\0\0\0\0{"w": {}}', "is not an ONNX model: it is in safetensors format"),
        (onnx.ModelProto(ir_version=9).SerializeToString(), "is not an ONNX model"),
        (LFS_POINTER, "is a Git LFS pointer"),
    ],
    ids=["empty", "truncated", "text", "html", "zip", "safetensors", "no graph", "pointer"],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, contents, message):
    path = tmp_path / "bad modèle.onnx"
    path.write_bytes(contents)
    with pytest.raises(heddle.Error, match=f'bad modèle.onnx" {message}'):
        heddle.from_onnx(path)


def test_a_file_cut_anywhere_is_refused(tmp_path):
    path = tmp_path / "cut.onnx"
    for length in range(3, len(SERIALIZED)):
        path.write_bytes(SERIALIZED[:length])
        with pytest.raises(heddle.Error, match=r"is truncated or damaged|does not say which opset"):
            heddle.from_onnx(path)


def test_a_path_must_name_a_file(tmp_path):
    with pytest.raises(heddle.Error, match=r'cannot open ".*absent.onnx": No such file'):
        heddle.from_onnx(tmp_path / "absent.onnx")
    with pytest.raises(heddle.Error, match="is not a regular file"):
        heddle.from_onnx(tmp_path)


def test_a_damaged_file_is_refused_or_read_but_never_crashes(tmp_path):
    original = Case("Conv", real(1, 2, 5), Weight(real(3, 2, 3)), pads=[1, 1], strides=[2]).model()
    serialized = original.SerializeToString()
    path = tmp_path / "damaged.onnx"
    refusals = 0
    for position in range(len(serialized)):
        for byte in (0, 0x7F, 0xFF):
            path.write_bytes(serialized[:position] + bytes([byte]) + serialized[position + 1 :])
            try:
                assert str(heddle.from_onnx(path)).startswith("graph")
            except heddle.Error:
                refusals += 1
    assert refusals > len(serialized)


def with_initializer(tensor):
    model = Case("Identity", Weight(real())).model()
    model.graph.initializer[0].CopyFrom(tensor)
    return model


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "uint16", "int32", "uint32", "int64", "float16", "float64"]
)
def test_reads_elements_stored_as_numbers(dtype):
    array = np.array([1, 0, -3]).astype(dtype)
    tensor = helper.make_tensor("x0", helper.np_dtype_to_tensor_dtype(array.dtype), [3], array.tolist())
    assert_same([heddle.compile(with_initializer(tensor)).run({})["y0"]], [array])


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"dims": [3], "raw_data": bytes(8)}, r"f32\[3\] needs 12 bytes, but is given 8"),
        ({"dims": [3], "float_data": [1, 2]}, r"f32\[3\] is given 2 elements"),
        ({"dims": [2**40, 2**40]}, "is not a possible array type"),
        ({"dims": [-1]}, "is not a possible array type"),
        ({"data_type": TensorProto.STRING}, "element type string is not supported"),
        ({"data_type": TensorProto.INT4}, "element type int4 is not supported"),
    ],
)
def test_a_bad_initializer_is_named(fields, message):
    tensor = TensorProto(**{"name": "x0", "data_type": TensorProto.FLOAT, **fields})
    with pytest.raises(heddle.Error, match=f'initializer "x0": .*{message}'):
        heddle.from_onnx(with_initializer(tensor))


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_reads_sparse_weights_and_constants(indices):
    values = numpy_helper.from_array(np.float32([7, 8]), "w")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64(indices)), [2, 3])
    model = parse("g () => (y) { c = Constant() y = Add(w, c) }")
    model.graph.sparse_initializer.append(sparse)
    model.graph.node[0].attribute.append(helper.make_attribute("sparse_value", sparse))
    assert heddle.compile(model).run({})["y"].tolist() == [[0, 14, 0], [0, 0, 16]]

    for dims, message in [([2, 2], "index . is out of range"), ([2**20, 2**20], "the limit is 2 GiB")]:
        model.graph.sparse_initializer[0].dims[:] = dims
        with pytest.raises(heddle.Error, match=f'initializer "w": .*{message}'):
            heddle.from_onnx(model)


def test_an_attribute_needs_no_type_but_comes_only_once():
    case = Case("AveragePool", real(1, 2, 7), kernel_shape=[3], auto_pad="SAME_UPPER", count_include_pad=1)
    model = case.model()
    attributes = model.graph.node[0].attribute
    for attribute in attributes:
        attribute.ClearField("type")
    assert_same([heddle.compile(model).run(case.inputs)["y0"]], case.expected())
    attributes.append(attributes[0])
    with pytest.raises(heddle.Error, match='AveragePool "node": attribute auto_pad is given twice'):
        heddle.from_onnx(model)


def named(name):
    """Gives the name, with a suffix, to an input, a dimension, a weight, a node and an output."""
    x = helper.make_tensor_value_info(name, TensorProto.FLOAT, [f"{name}n", 3])
    weight = numpy_helper.from_array(np.float32([1, 2, 3]), f"{name}w")
    node = helper.make_node("Mul", [name, weight.name], [f"{name}y"], name)
    graph = helper.make_graph([node], "", [x], [onnx.ValueInfoProto(name=f"{name}y")], [weight])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("ai.onnx", 20)])


def assert_answers_to(name, model, folder, target="cpu"):
    heddle.compile(model, target, dims={f"{name}n": (1, 4)}).save(folder / "m")
    module = heddle.load(folder / "m")
    outputs = module.run({name: np.ones((2, 3), np.float32)}, "cpu" if target == "cpu" else "emulator")
    assert outputs[f"{name}y"].tolist() == [[1, 2, 3]] * 2
    assert module.inputs[0].shape == (f"{name}n", 3)
    assert module.report()["kernels"][0]["nodes"] == [name]


@pytest.mark.parametrize("target", ["cpu", "cuda:sm_90", "rocm:gfx942"])
@pytest.mark.parametrize("name", ["0", "i", "onnx::é/層.0 {}%s", '*/ "\\\n', "long" * 5000], ids=len)
def test_any_text_is_a_name(tmp_path, name, target):
    assert_answers_to(name, named(name), tmp_path, target)


def test_a_name_that_is_not_utf8_is_escaped(tmp_path):
    path = write(tmp_path / "latin.onnx", named("caf#").SerializeToString().replace(b"caf#", b"ca\0\xe9"))
    assert_answers_to(r"ca\x00\xe9", path, tmp_path)


# Large enough to be mapped.
WEIGHTS = real(300, 301)


def external_model(location, offset=0, length=WEIGHTS.nbytes):
    tensor = numpy_helper.from_array(WEIGHTS, "x0")
    onnx.external_data_helper.set_external_data(tensor, location, offset, length)
    tensor.ClearField("raw_data")
    return with_initializer(tensor)


def write(path, contents):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(contents if isinstance(contents, bytes) else contents.SerializeToString())
    return path


def assert_loads_the_weights(path):
    np.testing.assert_array_equal(heddle.compile(path).run({})["y0"], WEIGHTS)


@pytest.mark.parametrize("offset", [0, 3, 4100])
def test_reads_external_data_at_any_offset(tmp_path, offset):
    write(tmp_path / "data" / "weights", bytes(offset) + WEIGHTS.tobytes())
    assert_loads_the_weights(write(tmp_path / "model.onnx", external_model("data/weights", offset)))


def test_a_module_outlasts_the_data_that_it_was_compiled_from(tmp_path):
    write(tmp_path / "weights", WEIGHTS.tobytes())
    module = heddle.compile(write(tmp_path / "model.onnx", external_model("weights")))
    write(tmp_path / "weights", bytes(WEIGHTS.nbytes))
    np.testing.assert_array_equal(module.run({})["y0"], WEIGHTS)


def test_reads_a_hub_cache_where_every_file_is_a_link(tmp_path):
    snapshot = tmp_path / "snapshots" / "main"
    snapshot.mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to(write(tmp_path / "blobs" / "a1", external_model("weights")))
    (snapshot / "weights").symlink_to(write(tmp_path / "blobs" / "b2", WEIGHTS.tobytes()))
    assert_loads_the_weights(snapshot / "model.onnx")


@pytest.mark.parametrize("is_model_shared", [False, True])
def test_reads_a_hub_cache_whose_blobs_are_links_to_a_shared_store(tmp_path, is_model_shared):
    snapshot, blobs = tmp_path / "repo" / "snapshots" / "main" / "onnx", tmp_path / "repo" / "blobs"
    snapshot.mkdir(parents=True)
    write(blobs / "a1", external_model("weights"))
    if is_model_shared:
        (blobs / "a1").unlink()
        (blobs / "a1").symlink_to(write(tmp_path / "blobs" / "c3" / "c3c3", external_model("weights")))
    (blobs / "b2").symlink_to(write(tmp_path / "blobs" / "d4" / "d4d4", WEIGHTS.tobytes()))
    (snapshot / "model.onnx").symlink_to("../../../blobs/a1")
    (snapshot / "weights").symlink_to("../../../blobs/b2")
    assert_loads_the_weights(snapshot / "model.onnx")

    (blobs / "b2").unlink()
    (blobs / "b2").symlink_to(write(tmp_path / "elsewhere", WEIGHTS.tobytes()))
    with pytest.raises(heddle.Error, match="lies outside the model's folder"):
        heddle.from_onnx(snapshot / "model.onnx")


def test_reads_a_model_by_a_relative_path_with_spaces_and_accents(tmp_path, monkeypatch):
    write(tmp_path / "mes modèles" / "poids légers", WEIGHTS.tobytes())
    write(tmp_path / "mes modèles" / "modèle.onnx", external_model("./poids légers", length=0))
    (tmp_path / "lien").symlink_to("mes modèles")
    monkeypatch.chdir(tmp_path)
    assert_loads_the_weights("lien/modèle.onnx")
    monkeypatch.chdir("lien")
    assert_loads_the_weights("modèle.onnx")


@pytest.mark.parametrize("location", ["../weights", "inner/../../weights", "{root}/weights", "link"])
def test_external_data_must_lie_in_the_models_folder(tmp_path, location):
    path = write(tmp_path / "model" / "model.onnx", external_model(location.format(root=tmp_path)))
    (path.parent / "link").symlink_to(write(tmp_path / "weights", WEIGHTS.tobytes()))
    with pytest.raises(heddle.Error, match="lies outside the model's folder"):
        heddle.from_onnx(path)


@pytest.mark.parametrize(
    ("contents", "model", "message"),
    [
        (bytes(9), external_model("other"), 'external data "other" is missing'),
        (bytes(9), external_model("weights"), 'external data "weights" is truncated'),
        (WEIGHTS.tobytes(), external_model("weights", offset=2**63 - 1), "is truncated"),
        (WEIGHTS.tobytes(), external_model("weights", length=8), "but its external data has 8"),
        (LFS_POINTER, external_model("weights"), "is a Git LFS pointer"),
    ],
    ids=["missing", "short", "offset", "length", "pointer"],
)
def test_bad_external_data_is_named(tmp_path, contents, model, message):
    write(tmp_path / "weights", contents)
    with pytest.raises(heddle.Error, match=f'initializer "x0": .*{message}'):
        heddle.from_onnx(write(tmp_path / "model.onnx", model))


def test_external_data_needs_the_models_path():
    with pytest.raises(heddle.Error, match="must be given by its path"):
        heddle.from_onnx(external_model("weights"))
