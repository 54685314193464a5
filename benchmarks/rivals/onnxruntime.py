"""ONNX Runtime with all its graph optimisations, and with its inputs and output bound beforehand."""

import numpy as np
import onnxruntime

from rivals import Case, Loaded, Settings, aligned


def version() -> str:
    return str(onnxruntime.__version__)


def load(case: Case, settings: Settings) -> Loaded:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = settings.threads
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    session = onnxruntime.InferenceSession(case.model, options, providers=["CPUExecutionProvider"])
    binding, inputs, (output,) = session.io_binding(), case.inputs(), session.get_outputs()
    for name, array in inputs.items():
        binding.bind_cpu_input(name, array)
    result = aligned(np.zeros(output.shape, np.float32))
    binding.bind_output(output.name, "cpu", 0, np.float32, result.shape, result.ctypes.data)
    return Loaded(lambda: session.run_with_iobinding(binding), lambda: result)
