"""The forms in which the commands and the package take inputs."""

import ctypes
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal
from onnx import helper, numpy_helper

import heddle
from heddle._arrays import NUMPY_DTYPES
from sample_models import OPEN_SUM, parse
from test_commands import call
from test_module import OnlyDLPack

A, B = np.random.default_rng(0).standard_normal((2, 3, 5), dtype=np.float32)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    heddle.compile(parse(OPEN_SUM), dims={"rows": 3, "columns": 5}).save("sum.heddle")
    np.savez("both.npz", a=A, b=B)
    np.savez_compressed("awkward.npz", a=np.asfortranarray(A), b=B.astype(">f4"))
    np.savez("one.npz", B)
    np.save("a.npy", A)
    onnx.save_tensor(numpy_helper.from_array(B, "b"), "b.pb")
    onnx.save_tensor(numpy_helper.from_array(B), "unnamed.pb")


@pytest.mark.parametrize(
    "inputs",
    [
        "-i both.npz",
        "-i awkward.npz",
        "-i a=both.npz -i b=awkward.npz",
        "-i a=a.npy -i b=one.npz",
        "-i a=a.npy -i b.pb",
        "-i a=a.npy -i b=unnamed.pb",
    ],
)
def test_takes_archives_and_onnx_tensors(inputs):
    call(f"heddle-run sum.heddle {inputs} --output-dir .")
    assert_array_equal(np.load("c.npy"), A + B, strict=True)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f4", ">f4"])
def test_takes_every_form_of_npy_file(version, order, dtype):
    with Path("entrée = b.npy").open("wb") as file:
        np.lib.format.write_array(file, B.astype(dtype, order), version)
    call("heddle-run sum.heddle -i a=a.npy -i 'b=entrée = b.npy' --output-dir .")
    assert_array_equal(np.load("c.npy"), A + B, strict=True)


def identity_on(dtype, shape):
    x, y = (
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape) for name in "xy"
    )
    graph = helper.make_graph([helper.make_node("Identity", ["x"], ["y"])], "identity", [x], [y])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)])


@pytest.mark.parametrize("dtype", NUMPY_DTYPES.values(), ids=str)
def test_reads_an_onnx_tensor_of_each_type_from_its_typed_field(dtype):
    x = np.array([[0, 1, -2], [100, -128, 7]]).astype(dtype)
    heddle.compile(identity_on(dtype, x.shape)).save("m.heddle")
    tensor = helper.make_tensor("x", helper.np_dtype_to_tensor_dtype(dtype), x.shape, x.ravel())
    assert not tensor.raw_data
    onnx.save_tensor(tensor, "x.pb")
    call("heddle-run m.heddle -i x.pb --output-dir .")
    assert np.load("y.npy").tobytes() == x.tobytes()


@pytest.mark.parametrize(
    ("inputs", "status", "message"),
    [
        ("-i c=both.npz", 1, '"both.npz" has no array "c"; it has "a", "b"'),
        ("-i both.npz -i b.pb", 2, '--input gives "b" twice'),
        ("-i unnamed.pb", 2, "--input takes NAME=VALUE"),
        ("-i absent.npz", 1, 'cannot read "absent.npz": No such file'),
        ("-i half.npz", 1, 'cannot read "half.npz": it is not a whole .npz file'),
        ("-i flipped.npz", 1, 'cannot read "flipped.npz": the archive is damaged'),
        ("-i half.pb", 1, 'cannot read "half.pb": it is not a whole ONNX tensor'),
        ("-i text.pb", 1, "number 8, is not a plain integer, float or bool"),
    ],
)
def test_names_what_is_wrong_with_a_file(inputs, status, message):
    archive = Path("both.npz").read_bytes()
    Path("half.npz").write_bytes(archive[: len(archive) // 2])
    Path("flipped.npz").write_bytes(archive.replace(A.tobytes(), B.tobytes()))
    Path("half.pb").write_bytes(Path("b.pb").read_bytes()[:-5])
    onnx.save_tensor(helper.make_tensor("a", onnx.TensorProto.STRING, [1], [b"a"]), "text.pb")
    assert message in call(f"heddle-run sum.heddle {inputs}", status).stderr


class BrainFloats:
    """A bfloat16 tensor that offers only DLPack, made by relabelling NumPy's export of its bits."""

    TYPE_CODE_OFFSET = 20
    BFLOAT = 4

    def __init__(self, array):
        self.bits = array.view(np.uint16)

    def __dlpack__(self, **_):
        capsule = self.bits.__dlpack__()
        signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        tensor = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        ctypes.c_uint8.from_address(tensor + self.TYPE_CODE_OFFSET).value = self.BFLOAT
        return capsule

    def __dlpack_device__(self):
        return self.bits.__dlpack_device__()


def test_takes_strided_bfloat16_by_dlpack():
    x = A.astype(ml_dtypes.bfloat16).T
    module = heddle.compile(identity_on(x.dtype, x.shape))
    assert module.run({"x": BrainFloats(x)})["y"].tobytes() == x.tobytes()


def test_takes_strided_inputs_and_fills_outputs_by_dlpack():
    context = heddle.load("sum.heddle").context()
    c = np.zeros_like(A)
    inputs = {"a": OnlyDLPack(A[::-1]), "b": np.broadcast_to(B[0], B.shape)}
    context.run(inputs, outputs={"c": OnlyDLPack(c)})
    assert_array_equal(c, A[::-1] + B[0])
    with pytest.raises(heddle.Error, match='output "c" shares memory with input "a"'):
        context.run({"a": c, "b": B}, outputs={"c": c})


def test_refuses_a_name_that_is_not_unicode():
    with pytest.raises(heddle.Error, match="must be valid Unicode"):
        heddle.load("sum.heddle").run({"\ud800": A})
    with pytest.raises(heddle.Error, match="must be valid Unicode"):
        heddle.compile(parse(OPEN_SUM), shapes={"a": ["\ud800", 5]})
