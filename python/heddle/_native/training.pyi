from heddle._native import Array, Graph

class SGD:
    def __init__(self, learning_rate: float | None, momentum: float, weight_decay: float) -> None: ...

class Adam:
    def __init__(
        self,
        learning_rate: float | None,
        beta1: float,
        beta2: float,
        epsilon: float,
        weight_decay: float,
        decoupled_weight_decay: bool,
    ) -> None: ...

def train(
    graph: Graph, optimizer: SGD | Adam, loss: str, wrt: list[str], recompute: bool, seed: int, /
) -> Graph: ...
def for_inference(graph: Graph, state: dict[str, Array], outputs: list[str], /) -> Graph: ...
