"""Trains a small network to tell three spirals apart, and then uses it.

python tutorials/train.py

If PyTorch is installed, it trains the same network on the same batches, and the two losses are compared.
"""

import importlib.util

import numpy as np
import onnx
import onnx.parser

import heddle

STEPS, BATCH, WIDTH, RATE = 300, 64, 32, 0.01
random = np.random.default_rng(0)


def spirals(count: int) -> dict[str, np.ndarray]:
    labels, radius = random.integers(3, size=count), random.uniform(0.1, 1, count)
    angle = labels * 2 * np.pi / 3 + 5 * radius + random.normal(0, 0.2, count)
    return {"x": np.float32(radius * [np.cos(angle), np.sin(angle)]).T, "labels": labels}


# A model for training ends in its loss, and has batch norm and dropout in training mode.
model = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["" : 20]>
classifier (float[batch, 2] x, int64[batch] labels) => (float loss, bool[batch, 32] mask)
<float ratio = {0.1}, bool training = {1}> {
    first = MatMul(x, w1)
    normal, mean2, variance2 = BatchNormalization<training_mode = 1>(first, scale, shift, mean, variance)
    hidden = Tanh(normal)
    second = Gemm(hidden, w2, b2)
    features = Tanh(second)
    thinned, mask = Dropout(features, ratio, training)
    logits = MatMul(thinned, w3)
    loss = SoftmaxCrossEntropyLoss(logits, labels)
}""")
shapes = {"w1": (2, WIDTH), "w2": (WIDTH, WIDTH), "w3": (WIDTH, 3)}
weights = {name: np.float32(random.normal(0, shape[0] ** -0.5, shape)) for name, shape in shapes.items()}
weights |= {name: np.zeros(WIDTH, np.float32) for name in ("shift", "mean", "b2")}
weights |= {name: np.ones(WIDTH, np.float32) for name in ("scale", "variance")}
model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in weights.items())

# One run of this module is the forward pass, the backward pass and the update. The weights are its state.
step = heddle.train(model, heddle.Adam(RATE))
context = heddle.compile(step, dims={"batch": BATCH}).context()
batches = [spirals(BATCH) for _ in range(STEPS)]
results = [context.run(batch) for batch in batches]
curves = {"Heddle": np.array([result["loss"] for result in results])}


def train_in_pytorch() -> np.ndarray:
    """Each step drops what Heddle's did, which is the only reason that the model returns its mask."""
    import torch
    from torch.nn import functional

    w = {
        name: torch.tensor(value, requires_grad=name not in ("mean", "variance"))
        for name, value in weights.items()
    }
    optimizer = torch.optim.Adam([tensor for tensor in w.values() if tensor.requires_grad], RATE)
    losses = []
    for batch, result in zip(batches, results, strict=True):
        first = torch.tensor(batch["x"]) @ w["w1"]
        hidden = functional.batch_norm(first, w["mean"], w["variance"], w["scale"], w["shift"], True).tanh()
        thinned = (hidden @ w["w2"] + w["b2"]).tanh() * torch.tensor(result["mask"]) / 0.9
        loss = functional.cross_entropy(thinned @ w["w3"], torch.tensor(batch["labels"]))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return np.array(losses)


if importlib.util.find_spec("torch"):
    curves["PyTorch"] = train_in_pytorch()
    print(f"the losses differ by at most {np.abs(curves['Heddle'] - curves['PyTorch']).max():.1e}")
    np.testing.assert_allclose(curves["Heddle"], curves["PyTorch"], atol=1e-3)
for number in (1, *range(50, STEPS + 1, 50)):
    print(f"step {number:3}", *(f"  {name} {curve[number - 1]:.5f}" for name, curve in curves.items()))

# For inference the weights are constants again, dropout is gone, and the batch norm uses its running
# statistics. The logits do not need the labels, so those are no longer an input.
classifier = heddle.compile(heddle.for_inference(model, context.state(), outputs=["logits"]))
unseen = spirals(1000)
accuracy = np.mean(classifier.run({"x": unseen["x"]})["logits"].argmax(1) == unseen["labels"])
print(f"{accuracy:.1%} of unseen points are right")
assert accuracy > 0.95
