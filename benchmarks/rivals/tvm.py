"""Apache TVM, untuned: its ONNX importer, then its default pipeline for this CPU, which fuses operators."""

from pathlib import Path

import onnx
import tvm
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx
from tvm.target.codegen import llvm_get_system_cpu

from rivals import Case, Loaded, Settings


def version() -> str:
    return str(tvm.__version__)


def library_for(case: Case, settings: Settings) -> Path:
    return settings.folder / f"{case.model.stem}-{version()}-{llvm_get_system_cpu()}.so"


def prepare(case: Case, settings: Settings) -> None:
    library = library_for(case, settings)
    if library.exists():
        return
    target = tvm.target.Target({"kind": "llvm", "mcpu": llvm_get_system_cpu(), "num-cores": settings.threads})
    module = relax.transform.DecomposeOpsForInference()(from_onnx(onnx.load(case.model)))
    executable = tvm.compile(module, target, relax_pipeline=relax.get_default_pipeline(target))
    partial = library.with_suffix(".partial.so")
    executable.export_library(str(partial))
    partial.replace(library)


def load(case: Case, settings: Settings) -> Loaded:
    machine = relax.VirtualMachine(tvm.runtime.load_module(str(library_for(case, settings))), tvm.cpu())
    arrays = case.inputs()
    graph = onnx.load(case.model, load_external_data=False).graph
    machine.set_input("main", *(tvm.runtime.tensor(arrays[value.name]) for value in graph.input))
    return Loaded(lambda: machine.invoke_stateful("main"), lambda: machine.get_outputs("main").numpy())
