"""The benchmark models: their cached ONNX files, and inputs to feed them."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]

IMAGE_MODELS = ("resnet50", "mobilenetv2", "vit")
TEXT_MODELS = ("minilm", "bert", "gpt2")
MODELS = IMAGE_MODELS + TEXT_MODELS
EXPORTERS = ("dynamo", "torchscript")
OPSETS = (17, 18, 19, 20)

IMAGE_SHAPE = (1, 3, 224, 224)
TOKENS_SHAPE = (1, 128)
COMMON_VOCABULARY = 30_000
# Left padding under a causal mask, and a mask of all zeros, leave rows of attention with nothing to see.
MASKS = {"full": slice(None), "padded": slice(0, 77), "left-padded": slice(51, None), "empty": slice(0, 0)}

CACHE = Path.home() / ".cache" / "heddle" / "models"


@dataclass(frozen=True)
class Export:
    """One model as one of PyTorch's exporters writes it."""

    model: str
    exporter: str = "dynamo"
    opset: int = 20
    batch: int = 1

    @property
    def name(self) -> str:
        suffix = "" if self.batch == 1 else f"-batch{self.batch}"
        return f"{self.model}-{self.exporter}-opset{self.opset}{suffix}"

    def fetch(self) -> Path:
        path = CACHE / f"{self.name}.onnx"
        if not path.exists():
            print(f"exporting {path}", file=sys.stderr)
            script = Path(__file__).with_name("export.sh")
            options = [self.model, self.exporter, str(self.opset), str(path), f"--batch={self.batch}"]
            subprocess.run([script, *options], check=True, stdout=sys.stderr)
        return path

    def example_inputs(self) -> Arrays:
        """Those that it was exported with."""
        return dict(np.load(self.fetch().with_suffix(".npz")))


def published_minilm() -> Path:
    """A file that someone else exported. Its batch and sequence dimensions are open."""
    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


def sample_inputs(model: str, mask: str = "full", batch: int = 1) -> Arrays:
    random = np.random.default_rng(0)
    if model in IMAGE_MODELS:
        return {"pixel_values": random.standard_normal((batch, *IMAGE_SHAPE[1:]), dtype=np.float32)}
    shape = (batch, *TOKENS_SHAPE[1:])
    attention_mask = np.zeros(shape, dtype=np.int64)
    attention_mask[:, MASKS[mask]] = 1
    inputs: Arrays = {
        "input_ids": random.integers(COMMON_VOCABULARY, size=shape, dtype=np.int64),
        "attention_mask": attention_mask,
    }
    if model != "gpt2":
        inputs["token_type_ids"] = random.integers(2, size=shape, dtype=np.int64)
    return inputs
