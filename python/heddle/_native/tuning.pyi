from heddle._native import Array, CompileOptions, Graph, RunOptions

class TuneOptions:
    budget_seconds: float
    run: RunOptions
    inputs: dict[str, Array]
    bundle: str

def tune(
    model: Graph | str, options: CompileOptions, tune_options: TuneOptions, show_progress: bool, /
) -> tuple[str, str]: ...
def import_results(results: str, database: str, /) -> tuple[str, str]: ...
