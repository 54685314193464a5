"""More architectures as PyTorch modules, each with inputs and the axes that stay open."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
import torchvision
import transformers
from torch import Tensor, nn

from models import IMAGE_SHAPE


@dataclass
class Specimen:
    model: nn.Module
    inputs: dict[str, Tensor]
    output_names: list[str]
    open_axes: dict[str, dict[int, str]] = field(default_factory=dict)


class Outputs(nn.Module):
    """Gives a `transformers` model positional inputs and a tuple of tensors as its result."""

    def __init__(self, model: nn.Module, input_names: list[str], output_names: list[str]) -> None:
        super().__init__()
        self.model = model
        self.input_names = input_names
        self.output_names = output_names

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        results = self.model(**dict(zip(self.input_names, inputs, strict=True)))
        return tuple(results[name] for name in self.output_names)


class WithCache(nn.Module):
    """A language model that takes and gives its keys and values as plain tensors."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Tensor, attention_mask: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        cache = transformers.DynamicCache()
        for keys, values in zip(past[::2], past[1::2], strict=True):
            # An update would join them to an empty tensor first.
            layer = transformers.DynamicLayer()
            layer.lazy_initialization(keys, values)
            layer.keys, layer.values = keys, values
            cache.layers.append(layer)
        result = self.model(input_ids, attention_mask=attention_mask, past_key_values=cache, use_cache=True)
        return result.logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))


class Detections(nn.Module):
    """A torchvision detector for one image."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        found = self.model([image])[0]
        return found["boxes"], found["scores"], found["labels"]


def randomize(model: nn.Module, example: object = None) -> nn.Module:
    """Fresh biases are zero and fresh norms do nothing, so a compiler that dropped them would pass."""
    torch.manual_seed(0)
    norms = [layer for layer in model.modules() if isinstance(layer, nn.BatchNorm2d)]
    with torch.no_grad():
        for layer in model.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear):
                layer.reset_parameters()
        # Statistics taken from one real batch keep activations near unit size through every layer.
        model.eval()
        for norm in norms:
            norm.weight.uniform_(0.5, 1.5)
            norm.bias.normal_(0.5, 0.3)
            norm.momentum = 1.0
            norm.train()
        model(torch.randn(4, *IMAGE_SHAPE[1:]) if example is None else example)
    return model


def published(model: nn.Module, inputs: dict[str, Tensor], *output_names: str) -> Specimen:
    return Specimen(Outputs(model, list(inputs), list(output_names)), inputs, list(output_names))


def image(size: int = IMAGE_SHAPE[-1]) -> dict[str, Tensor]:
    return {"pixel_values": torch.randn(1, 3, size, size)}


def tokens(batch: int, length: int) -> dict[str, Tensor]:
    """Traced with a mask of all ones, a model may drop its masking."""
    mask = torch.ones(batch, length, dtype=torch.int64)
    mask[:, -3:] = 0
    return {"input_ids": torch.randint(30_000, (batch, length)), "attention_mask": mask}


def with_open_tokens(specimen: Specimen) -> Specimen:
    specimen.open_axes = {name: {0: "batch", 1: "seq"} for name in specimen.inputs}
    return specimen


def vision(model: nn.Module) -> Specimen:
    return Specimen(randomize(model), image(), ["logits"])


def detector(model: nn.Module) -> Specimen:
    randomize(model, list(torch.rand(2, 3, 320, 320)))
    return Specimen(Detections(model), {"image": torch.rand(3, 320, 320)}, ["boxes", "scores", "labels"])


def bert_dynamic() -> Specimen:
    model = transformers.BertModel.from_pretrained("google-bert/bert-base-uncased", add_pooling_layer=False)
    inputs = tokens(2, 37) | {"token_type_ids": torch.randint(2, (2, 37))}
    return with_open_tokens(published(model, inputs, "last_hidden_state"))


def with_cache(model: nn.Module, layers: int, heads: int) -> Specimen:
    names = [f"{layer}.{part}" for layer in range(layers) for part in ("key", "value")]
    inputs = {"input_ids": tokens(2, 5)["input_ids"], "attention_mask": tokens(2, 5 + 7)["attention_mask"]}
    open_axes = {"input_ids": {0: "batch", 1: "seq"}, "attention_mask": {0: "batch", 1: "past + seq"}}
    for name in names:
        inputs[f"past.{name}"] = torch.randn(2, heads, 7, 64)
        open_axes[f"past.{name}"] = {0: "batch", 2: "past"}
    return Specimen(WithCache(model), inputs, ["logits", *(f"present.{name}" for name in names)], open_axes)


def llama() -> Specimen:
    config = transformers.LlamaConfig(
        hidden_size=512,
        intermediate_size=1376,
        num_hidden_layers=4,
        num_attention_heads=8,
        num_key_value_heads=2,
    )
    return with_cache(transformers.LlamaForCausalLM(config), layers=4, heads=2)


def whisper() -> Specimen:
    model = transformers.WhisperForConditionalGeneration.from_pretrained(
        "openai/whisper-tiny", use_cache=False
    )
    inputs = {"input_features": torch.randn(1, 80, 3000), "decoder_input_ids": torch.randint(50_000, (1, 9))}
    specimen = published(model, inputs, "logits")
    specimen.open_axes = {"decoder_input_ids": {1: "seq"}}
    return specimen


def wav2vec2() -> Specimen:
    model = transformers.Wav2Vec2ForCTC.from_pretrained("facebook/wav2vec2-base-960h")
    specimen = published(model, {"input_values": torch.randn(1, 16_000)}, "logits")
    specimen.open_axes = {"input_values": {1: "samples"}}
    return specimen


def t5() -> Specimen:
    model = transformers.T5ForConditionalGeneration.from_pretrained("google-t5/t5-small", use_cache=False)
    return published(model, tokens(1, 41) | {"decoder_input_ids": torch.randint(30_000, (1, 13))}, "logits")


def distilbert() -> Specimen:
    model = transformers.AutoModelForQuestionAnswering.from_pretrained(
        "distilbert/distilbert-base-cased-distilled-squad"
    )
    inputs = tokens(2, 53)
    inputs["input_ids"] %= model.config.vocab_size
    return with_open_tokens(published(model, inputs, "start_logits", "end_logits"))


def detr() -> Specimen:
    backbone = transformers.ResNetConfig(out_features=["stage4"])
    model = transformers.DetrForObjectDetection(transformers.DetrConfig(backbone_config=backbone))
    return published(model, image(320), "logits", "pred_boxes")


SPECIMENS: dict[str, Callable[[], Specimen]] = {
    "bert-dynamic": bert_dynamic,
    "gpt2-cache": lambda: with_cache(
        transformers.GPT2LMHeadModel.from_pretrained("openai-community/gpt2"), 12, 12
    ),
    "convnext": lambda: vision(torchvision.models.convnext_tiny(layer_scale=0.5)),
    "efficientnet": lambda: vision(torchvision.models.efficientnet_b0()),
    "swin": lambda: vision(torchvision.models.swin_t()),
    "dinov2": lambda: published(
        transformers.AutoModel.from_pretrained("facebook/dinov2-small"), image(), "last_hidden_state"
    ),
    "detr": detr,
    "ssdlite": lambda: detector(
        torchvision.models.detection.ssdlite320_mobilenet_v3_large(weights_backbone=None, num_classes=5)
    ),
    "faster-rcnn": lambda: detector(
        torchvision.models.detection.fasterrcnn_mobilenet_v3_large_320_fpn(
            weights_backbone=None, num_classes=5
        )
    ),
    "distilbert": distilbert,
    "t5": t5,
    "llama": llama,
    "whisper": whisper,
    "wav2vec2": wav2vec2,
}
