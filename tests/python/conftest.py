import os

import numpy as np
import onnx
import pytest

from sample_models import AFFINE, affine_answer, parse

# No test reads or fills the user's compile cache, and nor does a command that one starts.
os.environ["HEDDLE_CACHE_SIZE"] = "0"


@pytest.fixture
def affine_path(tmp_path):
    path = tmp_path / "affine modèle.onnx"
    onnx.save(parse(AFFINE), path)
    return path


@pytest.fixture
def x():
    return np.arange(6, dtype=np.float32).reshape(2, 3) - 2


@pytest.fixture
def y(x):
    return affine_answer(x)
