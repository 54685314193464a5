"""Exports one benchmark model from PyTorch. Its example inputs go beside it, as .npz."""

import argparse
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import torchvision
import transformers
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import nn

from models import EXPORTERS, sample_inputs
from zoo import SPECIMENS, Specimen, published, randomize


def resnet50() -> nn.Module:
    model = torchvision.models.resnet50()
    model.load_state_dict(load_file(hf_hub_download("timm/resnet50.a1_in1k", "model.safetensors")))
    return model


def encoder(repository: str) -> nn.Module:
    return transformers.BertModel.from_pretrained(repository, add_pooling_layer=False)


LOADERS: dict[str, Callable[[], nn.Module]] = {
    "resnet50": resnet50,
    "mobilenetv2": lambda: randomize(torchvision.models.mobilenet_v2()),
    "vit": lambda: transformers.ViTForImageClassification.from_pretrained("google/vit-base-patch16-224"),
    "minilm": lambda: encoder("sentence-transformers/all-MiniLM-L6-v2"),
    "bert": lambda: encoder("google-bert/bert-base-uncased"),
    "gpt2": lambda: transformers.GPT2LMHeadModel.from_pretrained("openai-community/gpt2", use_cache=False),
}


def load(name: str, batch: int = 1) -> Specimen:
    torch.manual_seed(0)
    if name in SPECIMENS:
        return SPECIMENS[name]()
    # Traced with a mask of all ones, a model may drop its masking.
    inputs = {key: torch.from_numpy(array) for key, array in sample_inputs(name, "padded", batch).items()}
    model = LOADERS[name]()
    if not isinstance(model, transformers.PreTrainedModel):
        return Specimen(model, inputs, ["logits"])
    return published(
        model, inputs, "last_hidden_state" if isinstance(model, transformers.BertModel) else "logits"
    )


def open_axes_for(specimen: Specimen, exporter: str) -> dict[str, object]:
    if not specimen.open_axes:
        return {}
    if exporter == "torchscript":
        return {"dynamic_axes": specimen.open_axes}
    # This exporter is left to name them, as it does for most users.
    shapes = torch.export.ShapesCollection()
    for name, axes in specimen.open_axes.items():
        shapes[specimen.inputs[name]] = dict.fromkeys(axes, torch.export.Dim.DYNAMIC)
    return {"dynamic_shapes": shapes.dynamic_shapes(specimen.model, tuple(specimen.inputs.values()))}


def export(name: str, exporter: str, opset: int, path: Path, batch: int) -> None:
    specimen = load(name, batch)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as staging:
        staged = Path(staging) / path.name
        torch.onnx.export(
            specimen.model.eval(),
            tuple(specimen.inputs.values()),
            str(staged),
            input_names=list(specimen.inputs),
            output_names=specimen.output_names,
            opset_version=opset,
            dynamo=exporter == "dynamo",
            verbose=False,
            **open_axes_for(specimen, exporter),
        )
        np.savez(staged.with_suffix(".npz"), **{key: value.numpy() for key, value in specimen.inputs.items()})
        # The model moves last: once it is in the cache, so is its external data.
        for file in sorted(Path(staging).iterdir(), key=lambda file: file == staged):
            file.replace(path.with_name(file.name))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=[*LOADERS, *SPECIMENS])
    parser.add_argument("exporter", choices=EXPORTERS)
    parser.add_argument("opset", type=int)
    parser.add_argument("path", type=Path)
    parser.add_argument("--batch", type=int, default=1, help="for the six benchmark models")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    export(arguments.model, arguments.exporter, arguments.opset, arguments.path, arguments.batch)


if __name__ == "__main__":
    main()
