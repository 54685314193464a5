"""Checks and times the folder that card.py wrote, beside PyTorch on the same card."""

import argparse
import contextlib
import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import torchvision
import transformers

from c_runtime import BoundModule
from models import IMAGE_MODELS, sample_inputs

WARM_UPS = 3
TIMED_RUNS = 30
TOLERANCES = {"f32": 1e-4, "tf32": 1e-2, "f16": 1e-2, "bf16": 5e-2}
TYPES = {"f32": torch.float32, "tf32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
MINILM = {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536}
# With random weights, as a runner may reach no hub.
ARCHITECTURES: dict[str, Callable[[], torch.nn.Module]] = {
    "resnet50": torchvision.models.resnet50,
    "mobilenetv2": torchvision.models.mobilenet_v2,
    "vit": lambda: transformers.ViTForImageClassification(transformers.ViTConfig(num_labels=1000)),
    "minilm": lambda: transformers.BertModel(transformers.BertConfig(**MINILM), add_pooling_layer=False),
    "bert": lambda: transformers.BertModel(transformers.BertConfig(), add_pooling_layer=False),
    "gpt2": lambda: transformers.GPT2LMHeadModel(transformers.GPT2Config(use_cache=False)),
}


def median_milliseconds(run: Callable[[], object]) -> float:
    samples = []
    for _ in range(WARM_UPS + TIMED_RUNS):
        start = time.perf_counter()
        run()
        torch.cuda.synchronize()
        samples.append(time.perf_counter() - start)
    return 1e3 * statistics.median(samples[WARM_UPS:])


def time_pytorch(name: str, precision: str, inputs: dict[str, torch.Tensor]) -> tuple[float, float]:
    """In eager mode, and replayed as a graph. An image model takes the faster of its two layouts."""
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
    with torch.device("cuda"):
        model = ARCHITECTURES[name]().eval().to(TYPES[precision])
    if name not in IMAGE_MODELS:
        return time_both_ways(lambda: model(**inputs))
    images = inputs["pixel_values"].to(TYPES[precision])
    channels_first = time_both_ways(lambda: model(images))
    model, images = model.to(memory_format=torch.channels_last), images.to(memory_format=torch.channels_last)
    eager, replayed = map(min, channels_first, time_both_ways(lambda: model(images)))
    return eager, replayed


def time_both_ways(run: Callable[[], object]) -> tuple[float, float]:
    with torch.inference_mode():
        eager = median_milliseconds(run)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            run()
        return eager, median_milliseconds(graph.replay)


def print_row(folder: Path, model: str, batch: int, precision: str) -> bool:
    inputs = {name: torch.from_numpy(x).cuda() for name, x in sample_inputs(model, "padded", batch).items()}
    path = folder / f"{model}-{batch}-{precision}.heddle"
    with contextlib.closing(BoundModule(folder / "libheddle_c.so", path, inputs)) as module:
        ours = median_milliseconds(module.run)
    expected = np.load(folder / f"{model}-{batch}.npz")
    differences = module.output.flatten()[expected["places"]].cpu().numpy() - expected["values"]
    error = float(np.linalg.norm(differences) / np.linalg.norm(expected["values"]))
    eager, replayed = time_pytorch(model, precision, inputs)
    print(
        f"| {model:<11} | {batch:5} | {precision:<9} | {ours:9.2f} | {eager / ours:7.2f}x "
        f"| {replayed / ours:7.2f}x | {error:5.0e} |",
        flush=True,
    )
    return error <= TOLERANCES[precision]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    torch.backends.cudnn.benchmark = True
    print(f"Speed-ups over PyTorch {torch.__version__} on {torch.cuda.get_device_name()}\n")
    print("| model       | batch | precision | Heddle ms |    eager | as graph | error |")
    print("|:------------|------:|:----------|----------:|---------:|---------:|------:|")
    results = [print_row(folder, **case) for case in json.loads((folder / "cases.json").read_text())]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
