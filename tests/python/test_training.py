"""Training steps against float64 NumPy, whose gradients come from complex steps."""

import runpy
from pathlib import Path

import numpy as np
import onnx
import pytest

import heddle
from heddle import SGD, Adam
from sample_models import parse

ROOT = Path(__file__).parents[2]
GPUS = ["cuda:sm_90", "nvptx:sm_90", "rocm:gfx942"]


def model_with(text, weights):
    model = parse(text)
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(array, name) for name, array in weights.items()
    )
    return model


def draw(seed, **shapes):
    random = np.random.default_rng(seed)
    return {name: random.standard_normal(shape) for name, shape in shapes.items()}


def start(step, target="cpu", **options):
    return heddle.compile(step, target=target, **options).context("cpu" if target == "cpu" else "emulator")


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-11)


def gradient_of(loss, weights, name):
    """Exact to rounding, for a loss that is analytic."""
    steps = 1e-30j * np.eye(weights[name].size).reshape(-1, *weights[name].shape)
    slopes = [loss(weights | {name: weights[name] + step}).imag * 1e30 for step in steps]
    return np.reshape(slopes, weights[name].shape)


class Reference:
    """The optimizers as PyTorch's documentation states them."""

    def __init__(self, optimizer, weights, trained=None):
        self.optimizer, self.weights, self.steps = optimizer, dict(weights), 0
        self.moments = dict.fromkeys(trained or weights, (0, 0))

    def step(self, loss, rate=None):
        before = loss(self.weights)
        self.descend({name: gradient_of(loss, self.weights, name) for name in self.moments}, rate)
        return before

    def descend(self, gradients, rate=None):
        rule, self.steps = self.optimizer, self.steps + 1
        rate = rule.learning_rate if rate is None else rate
        for name, gradient in gradients.items():
            weight, (mean, square) = self.weights[name], self.moments[name]
            if getattr(rule, "decoupled_weight_decay", False):
                weight = weight * (1 - rate * rule.weight_decay)
            else:
                gradient = gradient + rule.weight_decay * weight
            if isinstance(rule, SGD):
                direction = mean = rule.momentum * mean + gradient
            else:
                mean = rule.beta1 * mean + (1 - rule.beta1) * gradient
                square = rule.beta2 * square + (1 - rule.beta2) * gradient**2
                deviation = np.sqrt(square / (1 - rule.beta2**self.steps)) + rule.epsilon
                direction = mean / (1 - rule.beta1**self.steps) / deviation
            self.weights[name], self.moments[name] = weight - rate * direction, (mean, square)

    def assert_matches(self, context):
        state = context.state()
        assert state["optimizer.steps"] == self.steps
        for name in self.weights.keys() & (state.keys() | self.moments.keys()):
            assert_close(state[name], self.weights[name])


# The square weight is read twice, so updating it in place too early would show.
WEIGHTS = draw(0, w=(5, 5), b=(5,), v=(5, 3))
NETWORK = model_with(
    """network (double[batch, 5] x, double[batch, 3] t) => (double loss, double[batch, 3] y)
    <double two = {2}> {
        p = Gemm(x, w, b)  h = Tanh(p)  q = MatMul(h, w)  y = MatMul(q, v)
        error = Sub(y, t)  squares = Pow(error, two)  loss = ReduceMean<keepdims = 0>(squares)
    }""",
    WEIGHTS,
)


def predict(weights, x):
    return np.tanh(x @ weights["w"] + weights["b"]) @ weights["w"] @ weights["v"]


def batch_of(seed, size=7):
    batch = draw(seed, x=(size, 5), t=(size, 3))
    return batch, lambda weights: np.mean((predict(weights, batch["x"]) - batch["t"]) ** 2)


def follow(context, reference, sizes=(7, 7, 7, 7)):
    for size in sizes:
        batch, loss = batch_of(reference.steps + 1, size)
        assert_close(context.run(batch)["loss"], reference.step(loss))
    reference.assert_matches(context)


@pytest.mark.parametrize(
    ("optimizer", "target"),
    [
        (SGD(0.01), "cpu"),
        (SGD(0.01, momentum=0.9, weight_decay=0.1), "cpu"),
        (Adam(0.05), "cpu"),
        (Adam(0.05, 0.5, 0.8, 1e-3, weight_decay=0.1), "cpu"),
        (Adam(0.05, weight_decay=0.1, decoupled_weight_decay=True), "cpu"),
        *((Adam(0.05), target) for target in GPUS),
    ],
    ids=str,
)
def test_steps_match_the_reference(optimizer, target):
    follow(start(heddle.train(NETWORK, optimizer), target, dims={"batch": 7}), Reference(optimizer, WEIGHTS))


@pytest.mark.parametrize("options", [{"dims": {"batch": (1, 9)}}, {}, {"optimize": False}], ids=str)
def test_batches_may_differ_in_size(options):
    optimizer = SGD(0.01, momentum=0.9)
    follow(start(heddle.train(NETWORK, optimizer), **options), Reference(optimizer, WEIGHTS), [7, 2, 7])


def test_only_the_named_weights_move_at_the_rate_of_each_step():
    optimizer = SGD(None, weight_decay=0.5)
    context = start(heddle.train(NETWORK, optimizer, wrt=["[bv]"]), dims={"batch": 7})
    reference = Reference(optimizer, WEIGHTS, ["b", "v"])
    for rate in np.float32([0.01, 0.003]):
        batch, loss = batch_of(1)
        assert_close(context.run(batch | {"learning_rate": rate})["loss"], reference.step(loss, float(rate)))
    reference.assert_matches(context)
    assert set(context.state()) == {"b", "v", "optimizer.steps"}


@pytest.mark.parametrize(
    ("wrt", "trained"), [(None, {"w"}), (["*"], {"w"}), (["w", "share"], {"w", "share"})]
)
def test_masks_and_class_weights_are_trained_only_by_name(wrt, trained):
    weights = {"w": np.ones(3), "mask": np.array([0, 0, -np.inf]), "share": np.array([1.0, 2, 3])}
    text = """f (double[2, 3] x, int64[2] labels) => (double loss) {
        scaled = Mul(x, w)  scores = Add(scaled, mask)  loss = SoftmaxCrossEntropyLoss(scores, labels, share)
    }"""
    context = start(heddle.train(model_with(text, weights), SGD(0.1, weight_decay=0.1), wrt=wrt))
    batch = draw(0, x=(2, 3)) | {"labels": np.array([0, 1])}
    first, second = (context.run(batch)["loss"] for _ in range(2))
    assert second < first
    assert set(context.state()) == trained | {"optimizer.steps"}


def test_a_saved_step_resumes_from_a_state_and_resets(tmp_path):
    module = heddle.compile(heddle.train(NETWORK, Adam(0.05)), dims={"batch": 7})
    assert [value.name for value in module.inputs] == ["x", "t"]
    first, reference = module.context(), Reference(Adam(0.05), WEIGHTS)
    follow(first, reference)
    module.save(tmp_path / "step.heddle")
    second = heddle.load(tmp_path / "step.heddle").context()
    batch, loss = batch_of(99)
    assert_close(second.run(batch | first.state())["loss"], reference.step(loss))
    follow(second, reference)
    second.reset()
    follow(second, Reference(Adam(0.05), WEIGHTS))


def test_trained_weights_serve_inference_with_no_labels():
    step, reference = heddle.train(NETWORK, Adam(0.05)), Reference(Adam(0.05), WEIGHTS)
    context = start(step, dims={"batch": 7})
    follow(context, reference)
    state = context.state()
    graph = heddle.for_inference(step, state, outputs=["y", "h"])
    state["w"][:] = 0  # The graph has its own copy.
    module, x = heddle.compile(graph), draw(9, x=(4, 5))["x"]
    assert [(value.name, value.dtype) for value in module.outputs] == [("y", np.float64), ("h", np.float64)]
    assert_close(module.run({"x": x})["y"], predict(reference.weights, x))


@pytest.mark.parametrize("recompute", [False, True])
def test_weights_inside_branches_and_loops_are_trained(recompute):
    weights = {name: w / 2 for name, w in draw(0, w=(3, 3), v=(3,)).items()}
    model = model_with(
        """f (double[3] start, double[200, 3] xs, bool go) => (double loss) {
            last = Scan(start, xs) <num_scan_inputs = 1,
                body = trip (double[3] h, double[3] x) => (double[3] n) {
                p = MatMul(h, w)  q = Add(p, x)  n = Tanh(q)
            }>
            y = If(go) <then_branch = yes () => (double[3] a) { a = Mul(last, v) },
                        else_branch = no () => (double[3] b) { b = MatMul(last, w) }>
            loss = ReduceSumSquare<keepdims = 0>(y)
        }""",
        weights,
    )
    context = start(heddle.train(model, SGD(0.1), recompute=recompute))
    reference, batch = Reference(SGD(0.1), weights), draw(1, start=(3,), xs=(200, 3))
    for go in True, False, True:

        def loss(weights, go=go):
            h = batch["start"]
            for x in batch["xs"]:
                h = np.tanh(h @ weights["w"] + x)
            return np.sum((h * weights["v"] if go else h @ weights["w"]) ** 2)

        assert_close(context.run(batch | {"go": np.array(go)})["loss"], reference.step(loss))
    reference.assert_matches(context)


def test_weights_are_updated_in_place():
    model = model_with(
        "f (double[2, 300] x) => (double loss) { y = MatMul(x, w) loss = ReduceL2<keepdims = 0>(y) }",
        draw(0, w=(300, 300)),
    )
    weight_bytes = 300 * 300 * 8
    for optimizer, gradients in (SGD(), 0), (Adam(), 1):
        memory = heddle.compile(heddle.train(model, optimizer)).report()["memory"]
        assert memory["arena_bytes"] < (gradients + 0.5) * weight_bytes


def test_half_precision_weights_have_float32_moments():
    w = np.float16([0.5, -2, 3])
    model = model_with("f () => (float16 loss) { loss = ReduceSumSquare<keepdims = 0>(w) }", {"w": w})
    context = start(heddle.train(model, Adam(0.25)))
    context.run({})
    state = context.state()
    np.testing.assert_array_equal(state["w"], w - np.sign(w) / 4, strict=True)
    np.testing.assert_allclose(state["optimizer.mean_square.w"], 4e-3 * np.float32(w) ** 2, 1e-6, strict=True)


def normalize(x, weights, mean, variance):
    return (x - mean[:, None]) / np.sqrt(variance[:, None] + 0.25) * weights["g"][:, None] + weights["s"][
        :, None
    ]


def moments(x):
    mean = x.mean((0, 2))
    return mean, ((x - mean[:, None]) ** 2).mean((0, 2))


def normalized_model(results="n, m, v", mode=1):
    weights = draw(1, w=(4, 3, 1), g=(4,), s=(4,), mean=(4,)) | {"variance": np.full(4, 1.5)}
    text = f"""f (double[5, 3, 7] x) => (double loss) {{
        c = Conv(x, w)
        {results} = BatchNormalization<training_mode = {mode}, momentum = 0.75, epsilon = 0.25>(
            c, g, s, mean, variance)
        y = Sin(n)  loss = ReduceSum<keepdims = 0>(y)
    }}"""
    return model_with(text, weights), weights


@pytest.mark.parametrize(("results", "target"), [("n, m, v", "cpu"), ("n", "cpu"), ("n", "nvptx:sm_90")])
def test_batch_norm_uses_the_batch_and_updates_its_statistics(results, target):
    (model, weights), optimizer = normalized_model(results), SGD(0.01, weight_decay=0.1)
    context, reference = start(heddle.train(model, optimizer), target), Reference(optimizer, weights, "wgs")
    for seed in range(3):
        x = draw(seed, x=(5, 3, 7))["x"]

        def loss(weights, x=x):
            c = weights["w"][..., 0] @ x
            return np.sin(normalize(c, weights, *moments(c))).sum()

        for name, now in zip(["mean", "variance"], moments(reference.weights["w"][..., 0] @ x), strict=True):
            reference.weights[name] = 0.75 * reference.weights[name] + 0.25 * now
        assert_close(context.run({"x": x})["loss"], reference.step(loss))
    reference.assert_matches(context)
    trained = reference.weights
    found = heddle.compile(heddle.for_inference(model, context.state(), ["n"])).run({"x": x})["n"]
    assert_close(found, normalize(trained["w"][..., 0] @ x, trained, trained["mean"], trained["variance"]))


def test_a_batch_norm_in_inference_mode_keeps_its_statistics():
    model, weights = normalized_model("n", mode=0)
    context, reference = (
        start(heddle.train(model, SGD(0.01), wrt=["*"])),
        Reference(SGD(0.01), weights, "wgs"),
    )
    x = draw(0, x=(5, 3, 7))["x"]
    context.run({"x": x})
    reference.step(lambda w: np.sin(normalize(w["w"][..., 0] @ x, w, w["mean"], w["variance"])).sum())
    reference.assert_matches(context)
    assert "mean" not in context.state()


def test_batch_norms_that_share_statistics_update_them_in_turn():
    norm = "BatchNormalization<training_mode = 1, momentum = 0.5>"
    model = model_with(
        f"""f (double[6, 2] a, double[6, 2] b) => (double loss) {{
            p = {norm}(a, g, s, mean, variance)  q = {norm}(b, g, s, mean, variance)
            both = Mul(p, q)  loss = ReduceSum<keepdims = 0>(both)
        }}""",
        {"g": np.ones(2), "s": np.zeros(2), "mean": np.zeros(2), "variance": np.ones(2)},
    )
    context, batch = start(heddle.train(model, SGD())), draw(0, a=(6, 2), b=(6, 2))
    context.run(batch)
    assert_close(context.state()["mean"], batch["a"].mean(0) / 4 + batch["b"].mean(0) / 2)


DROPOUTS = {
    "plain": "y = Dropout(e, ratio, training)",
    "seeded": "y = Dropout<seed = 3>(e, ratio, training)",
    "in a branch": """y = If(go) <
        then_branch = yes () => (double[4001] kept) { kept = Dropout(e, ratio, training) },
        else_branch = no () => (double[4001] all) { all = Identity(e) }>""",
}


def dropout_model(dropout):
    return model_with(
        f"""f (bool go) => (double loss, double[4001] y, double[4001] other)
        <double ratio = {{0.25}}, bool training = {{1}}> {{
            e = Exp(w)  {dropout}  other = Dropout(e, ratio, training)  loss = ReduceSum<keepdims = 0>(y)
        }}""",
        draw(0, w=(4001,)),
    )


@pytest.mark.parametrize(
    ("form", "target"), [*((form, "cpu") for form in DROPOUTS), ("plain", "rocm:gfx942")]
)
def test_dropout_draws_a_fresh_mask_that_the_backward_pass_shares(form, target):
    model, inputs = dropout_model(DROPOUTS[form]), {"go": np.array(True)}
    context, w, masks = start(heddle.train(model, SGD(0.01)), target), draw(0, w=(4001,))["w"], []
    for _ in range(3):
        results = context.run(inputs)
        masks += [results["y"] != 0, results["other"] != 0]
        assert_close(results["y"], np.exp(w) * masks[-2] / 0.75)
        w = w - 0.01 * results["y"]
        assert_close(context.state()["w"], w)
    np.testing.assert_allclose(np.mean(masks, 1), 0.75, atol=0.03)
    np.testing.assert_allclose(np.corrcoef(masks), np.eye(6), atol=0.07)
    trained = heddle.compile(heddle.for_inference(model, context.state()))
    assert_close(trained.run(inputs if trained.inputs else {})["y"], np.exp(w))


def test_masks_follow_from_the_seed():
    def first_mask(seed):
        step = heddle.train(dropout_model(DROPOUTS["plain"]), SGD(), seed=seed)
        return start(step).run({"go": np.array(True)})["y"] != 0

    np.testing.assert_allclose(
        np.corrcoef([first_mask(seed) for seed in (1, 1, -2)])[0], [1, 1, 0], atol=0.07
    )


def test_recomputation_lowers_the_arena_and_changes_no_weight():
    layers = "".join(
        f"p{i} = MatMul(x{i}, w{i}) t{i} = Tanh(p{i}) x{i + 1} = Dropout(t{i}, ratio, training) "
        for i in range(25)
    )
    weights = {name: w / 4 for name, w in draw(0, **{f"w{i}": (16, 16) for i in range(25)}).items()}
    model = model_with(
        f"""f (double[1000, 16] x0) => (double loss) <double ratio = {{0.1}}, bool training = {{1}}> {{
            {layers} loss = ReduceSumSquare<keepdims = 0>(x25)
        }}""",
        weights,
    )
    modules = [heddle.compile(heddle.train(model, SGD(1e-4), recompute=flag)) for flag in (False, True)]
    plain, lean = (module.run(draw(1, x0=(1000, 16))) for module in modules)
    assert not np.allclose(plain["w0.next"], weights["w0"])
    for name in plain:
        assert_close(lean[name], plain[name])
    before, after = (module.report()["memory"]["arena_bytes"] for module in modules)
    assert after < 0.55 * before


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: heddle.train(NETWORK, "adam"), "optimizer must be a heddle.SGD"),
        (lambda: heddle.train(NETWORK, SGD("fast")), "learning_rate must be a number"),
        (lambda: heddle.train(NETWORK, SGD(-1)), "learning_rate must be finite and at least 0"),
        (lambda: heddle.train(NETWORK, Adam(beta2=1)), "beta2 must be at least 0 and below 1"),
        (lambda: heddle.train(NETWORK, SGD(), loss="cost"), 'no float output matches "cost"'),
        (lambda: str(heddle.train(NETWORK, SGD(), loss="y")), 'single number, but "y" is f64.batch, 3'),
        (lambda: heddle.train(NETWORK, SGD(), wrt=["x"]), '"x" is an input'),
        (lambda: heddle.train(NETWORK, SGD(), wrt=["tw*"]), "depends on none of the weights"),
        (lambda: heddle.train(heddle.train(NETWORK, SGD()), SGD()), "already a training step"),
        (lambda: heddle.train(normalized_model()[0], SGD(), wrt=["mean"]), "is a running statistic"),
        (lambda: heddle.for_inference(NETWORK, {"u": WEIGHTS["w"]}), 'no weight "u"'),
        (lambda: heddle.for_inference(NETWORK, {"w": WEIGHTS["v"]}), r'"w" must be f64\[5, 5\]'),
        (lambda: heddle.for_inference(NETWORK, WEIGHTS, ["z"]), 'no value named "z"'),
    ],
)
def test_a_wrong_call_names_its_cause(call, message):
    with pytest.raises(heddle.Error, match=message):
        call()


def test_the_tutorial_learns_as_a_backward_pass_written_by_hand_does():
    tutorial = runpy.run_path(str(ROOT / "tutorials" / "train.py"))
    initial = {name: np.float64(weight) for name, weight in tutorial["weights"].items()}
    reference, losses = Reference(Adam(tutorial["RATE"]), initial), []
    for batch, result in zip(tutorial["batches"], tutorial["results"], strict=True):
        w, x, wanted, kept = reference.weights, batch["x"], np.eye(3)[batch["labels"]], result["mask"] / 0.9
        first = x @ w["w1"]
        deviation = np.sqrt(first.var(0) + 1e-5)
        unit = (first - first.mean(0)) / deviation
        hidden = np.tanh(unit * w["scale"] + w["shift"])
        features = np.tanh(hidden @ w["w2"] + w["b2"])
        odds = np.exp(features * kept @ w["w3"])
        chances = odds / odds.sum(1, keepdims=True)
        losses.append(-np.log((chances * wanted).sum(1)).mean())

        of_logits = (chances - wanted) / len(x)
        of_second = of_logits @ w["w3"].T * kept * (1 - features**2)
        of_normal = of_second @ w["w2"].T * (1 - hidden**2)
        of_first = (
            (of_normal - of_normal.mean(0) - unit * (of_normal * unit).mean(0)) * w["scale"] / deviation
        )
        matrices = {"w1": x.T @ of_first, "w2": hidden.T @ of_second, "w3": (features * kept).T @ of_logits}
        vectors = {"scale": (of_normal * unit).sum(0), "shift": of_normal.sum(0), "b2": of_second.sum(0)}
        reference.descend(matrices | vectors)
    np.testing.assert_allclose(tutorial["curves"]["Heddle"], losses, atol=1e-3)
    assert np.mean(losses[-20:]) < losses[0] / 5


@pytest.mark.parametrize("bad", ["ids", "labels"])
def test_a_step_that_fails_changes_nothing(bad):
    text = """g (int64[3] ids, int64[3] labels) => (double loss) {
        rows = Gather(table, ids)
        logits = MatMul(rows, w)
        loss = SoftmaxCrossEntropyLoss(logits, labels)
    }"""
    context = start(heddle.train(model_with(text, draw(0, table=(5, 4), w=(4, 3))), Adam(0.1)))
    batch = {"ids": np.array([4, 0, 4]), "labels": np.array([2, 1, 0])}
    context.run(batch)
    before = context.state()
    with pytest.raises(heddle.Error, match="9"):
        context.run(batch | {bad: np.array([0, 1, 9])})
    for name, array in context.state().items():
        np.testing.assert_array_equal(array, before[name])
