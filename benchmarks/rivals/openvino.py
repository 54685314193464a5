"""OpenVINO with its hint for latency, held to float32: left alone, it takes bfloat16 where the CPU has it."""

import sys

# Importing OpenVINO sends usage statistics, unless this package is missing.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino  # noqa: E402

from rivals import Case, Loaded, Settings  # noqa: E402


def version() -> str:
    return str(openvino.__version__).partition("-")[0]


def load(case: Case, settings: Settings) -> Loaded:
    properties = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": settings.threads,
    }
    request = openvino.Core().compile_model(str(case.model), "CPU", properties).create_infer_request()
    inputs = case.inputs()
    return Loaded(
        lambda: request.infer(inputs, share_inputs=True, share_outputs=True),
        lambda: request.get_output_tensor().data,
    )
