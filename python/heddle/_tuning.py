"""Searching for faster schedules."""

import inspect
import json
import numbers
import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from heddle._arguments import Path, as_named, as_path, wrong_type
from heddle._arrays import view_input
from heddle._compiler import Graph, ModelProto, compile, native_graph, native_options
from heddle._native import tuning
from heddle._runtime import _run_options


def tune(
    model: Path | ModelProto | Graph,
    target: str | Sequence[str] = "cpu",
    *,
    budget_seconds: float = 120,
    tuning_db: Path | None = None,
    device: str = "auto",
    threads: int | None = None,
    inputs: Mapping[str, object] | None = None,
    bundle: Path | None = None,
    progress: bool = True,
    **options: Any,
) -> dict[str, Any]:
    """Seeks faster schedules for a model's kernels, and returns what `heddle tune --json` prints.

    Results go into the database as they are found, so Ctrl-C loses nothing, and the next call resumes.

    Args:
        model: As for `compile`.
        target: Likewise, but only one.
        budget_seconds: How long the whole session may take.
        tuning_db: The database to add to, made if need be. Pass it to `compile` afterwards.
        device: Where candidates run. For a GPU target with no card, "auto" estimates them in the emulator.
        threads: As the model will be run with.
        inputs: To time the model with; any others are made up. They must all be given if shapes are open.
        bundle: A folder that receives the candidates for `heddle-run --tune`. Nothing is then run here.
        progress: False writes no progress and no closing table to standard error.
        options: Any of `compile`'s. Give the same ones there, since they decide what the kernels are.
    """
    arguments = inspect.signature(compile).bind(model, target, tuning_db=tuning_db, **options)
    arguments.apply_defaults()
    compile_options = native_options(arguments.arguments)
    if not isinstance(budget_seconds, numbers.Real):
        raise wrong_type("budget_seconds", "a number", budget_seconds)

    tune_options = tuning.TuneOptions()
    tune_options.budget_seconds = float(budget_seconds)
    tune_options.run = _run_options(device, threads)
    views = {name: view_input(name, value) for name, value in as_named("inputs", inputs).items()}
    tune_options.inputs = views  # `views` keeps the arrays alive.
    if bundle is not None:
        tune_options.bundle = as_path("bundle", bundle)

    if isinstance(model, str | os.PathLike):
        report, table = tuning.tune(as_path("model", model), compile_options, tune_options, bool(progress))
    else:
        report, table = tuning.tune(native_graph(model), compile_options, tune_options, bool(progress))
    if progress:
        print(table, end="", file=sys.stderr)
    return dict(json.loads(report))


def import_tuning(results: Path, tuning_db: Path) -> dict[str, Any]:
    """Adds what `heddle-run --tune` measured to a database. `results` is the bundle, or its results.json."""
    report, _ = tuning.import_results(as_path("results", results), as_path("tuning_db", tuning_db))
    return dict(json.loads(report))
