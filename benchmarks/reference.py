"""ONNX Runtime, as the answer to match and the speed to beat."""

from pathlib import Path

import numpy as np
import onnxruntime

from models import Arrays

TOLERANCE = 1e-4


class Reference:
    def __init__(self, path: Path, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        self._output_names = [output.name for output in self._session.get_outputs()]

    def run(self, inputs: Arrays) -> Arrays:
        return dict(zip(self._output_names, self._session.run(None, inputs), strict=True))


def relative_error(actual: Arrays, expected: Arrays) -> float:
    """The worst relative L2 error of any output. NaN matches NaN, and is infinitely far from a number."""
    errors = []
    for name, wanted in expected.items():
        is_nan = np.isnan(wanted)
        if not np.array_equal(np.isnan(actual[name]), is_nan):  # Also if the shapes differ.
            return float("inf")
        numbers = wanted[~is_nan].astype(np.float64)
        errors.append(np.linalg.norm(actual[name][~is_nan] - numbers) / (np.linalg.norm(numbers) or 1))
    return float(np.max(errors))
