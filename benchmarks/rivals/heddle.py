"""Heddle with its default schedules, or with the tuning database that the variant names."""

from typing import cast

import numpy as np

import heddle
from rivals import Case, Loaded, RefusalError, Settings, aligned


def version() -> str:
    return heddle.__version__


def load(case: Case, settings: Settings) -> Loaded:
    if settings.variant:
        module = heddle.compile(case.model, tuning_db=settings.variant)
        if all(kernel["schedule"] == "default" for kernel in module.report()["kernels"]):
            raise RefusalError("the database has no schedule for any of its kernels")
    else:
        module = heddle.compile(case.model)
    context, inputs, (output,) = module.context(threads=settings.threads), case.inputs(), module.outputs
    outputs = {output.name: aligned(np.zeros(cast(tuple[int, ...], output.shape), output.dtype))}
    return Loaded(lambda: context.run(inputs, outputs), lambda: outputs[output.name])
