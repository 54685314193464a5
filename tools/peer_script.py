"""Runs a model in ONNX Runtime for `heddle check --against onnxruntime`, which passes one folder.

It holds request.json and in<i>.npy, and receives out<i>.npy for each value that ONNX Runtime can give.
"""

import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path

try:
    import numpy as np
    import onnx
    import onnxruntime
except ImportError as error:
    sys.exit(f"{sys.executable}: {error}; install them with `pip install onnx onnxruntime`")


def tensors_in(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    yield from graph.initializer
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        yield attribute.t
        if attribute.HasField("g"):
            yield from tensors_in(attribute.g)


def resolve_external_data(model: onnx.ModelProto, folder: Path) -> str:
    """Gives a folder that holds all the data with no links, which ONNX Runtime refuses to follow."""
    entries = [
        entry
        for tensor in tensors_in(model.graph)
        for entry in tensor.external_data
        if entry.key == "location"
    ]
    files = [(folder / entry.value).resolve() for entry in entries]
    root: str = os.path.commonpath([file.parent for file in files] or [folder])
    for entry, file in zip(entries, files, strict=True):
        entry.value = str(file.relative_to(root))
    return root


def open_session(path: Path, values: list[str]) -> onnxruntime.InferenceSession:
    model = onnx.load(path, format="protobuf", load_external_data=False)
    computed = {name for node in model.graph.node for name in node.output}
    computed -= {output.name for output in model.graph.output}
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in values if name in computed)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    data_folder = resolve_external_data(model, path.parent)
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", data_folder)
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )


def answer(folder: Path) -> None:
    request = json.loads((folder / "request.json").read_text(encoding="utf-8"))
    positions = {name: i for i, name in enumerate(request["values"])}
    session = open_session(Path(request["model"]), request["values"])
    names = [
        output.name
        for output in session.get_outputs()
        if output.name in positions and output.type.startswith("tensor") and "bfloat" not in output.type
    ]
    inputs = {name: np.load(folder / f"in{i}.npy") for i, name in enumerate(request["inputs"])}
    for name, array in zip(names, session.run(names, inputs), strict=False):
        np.save(folder / f"out{positions[name]}.npy", array)


if __name__ == "__main__":
    try:
        answer(Path(sys.argv[1]))
    except Exception as error:  # ONNX Runtime's errors share no other base.
        sys.exit(str(error))
