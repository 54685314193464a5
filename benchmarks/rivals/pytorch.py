"""The PyTorch module that a case was exported from: eager, or under torch.compile if there is a variant."""

import torch
from torch.fx.experimental.optimization import fuse

import export
from rivals import Case, Loaded, Settings


def version() -> str:
    return str(torch.__version__)


def load(case: Case, settings: Settings) -> Loaded:
    torch.set_num_threads(settings.threads)
    torch.set_grad_enabled(False)
    specimen, arrays = export.load(case.name, case.batch), case.inputs()
    model, inputs = specimen.model.eval(), [torch.from_numpy(arrays[name]) for name in specimen.inputs]
    if any(isinstance(layer, torch.nn.BatchNorm2d) for layer in model.modules()):
        model = fuse(model).to(memory_format=torch.channels_last)
        inputs = [image.contiguous(memory_format=torch.channels_last) for image in inputs]
    if settings.variant:
        model = torch.compile(model, backend=settings.variant, options={"freezing": True})
    latest: list[torch.Tensor] = []

    def run() -> None:
        with torch.inference_mode():
            outputs = model(*inputs)
        latest[:] = outputs if isinstance(outputs, tuple) else [outputs]

    if settings.variant:
        run()  # Compiles.
    return Loaded(run, lambda: latest[0].numpy())
