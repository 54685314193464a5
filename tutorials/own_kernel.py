"""Writes a fast kernel in Python, tunes it, and puts it in a model.

python tutorials/own_kernel.py [size] [--loops]

The kernel is the Manhattan distance from each of many points to each of many centres, which no BLAS has. A
*definition* says what each element is, and a *schedule* says in what order to compute them. Each lesson
changes only the schedule, then checks the answer and prints the speed. --loops also prints the loops.
"""

import sys
import time

import numpy as np
import onnx.parser

import heddle
from heddle import kernel as hk

size = next((int(argument) for argument in sys.argv[1:] if argument.isdigit()), 512)
random = np.random.default_rng(0)
inputs = {name: random.random((size, size), np.float32) for name in ("points", "centres")}

start = time.perf_counter()
expected = np.stack([np.abs(point - inputs["centres"]).sum(axis=1) for point in inputs["points"]])
print(f"{'NumPy':<28}{(time.perf_counter() - start) * 1e3:8.2f} ms")


def report(lesson: str, schedule: hk.Schedule) -> None:
    run = hk.build(schedule)
    np.testing.assert_allclose(run(inputs)["d"], expected, rtol=1e-4)
    times = []
    for _ in range(5):
        start = time.perf_counter()
        run(inputs)
        times.append(time.perf_counter() - start)
    print(f"{lesson:<28}{min(times) * 1e3:8.2f} ms")
    if "--loops" in sys.argv:
        print(schedule)


# 1. The definition. The function is called once, with symbols for i and j. Nothing here says how to loop.
def manhattan(points: hk.Tensor, centres: hk.Tensor) -> hk.Tensor:
    k = hk.axis("k", points.shape[1])
    shape = points.shape[0], centres.shape[0]
    return hk.compute("d", shape, lambda i, j: hk.sum(abs(points[i, k] - centres[j, k]), k))


points, centres = hk.placeholder("points", (size, size)), hk.placeholder("centres", (size, size))
kernel = hk.define("manhattan", [points, centres], manhattan(points, centres))

# A new schedule has one loop for each of i, j and k. Each addition waits for the one before.
report("plain loops", hk.Schedule(kernel))

# Often this is all you need: the steps that Heddle would take in a model. hk.build(kernel) does the same.
report("the default schedule", hk.Schedule(kernel).default())

# 2. To do it by hand, make neighbouring j the lanes of a vector, since their sums are independent. The size
# need not be a multiple: split guards the tail.
s = hk.Schedule(kernel)
panel, column = s.split("j", 2 * s.target.lanes("float32"))
s.reorder(panel, "i", "k", column)
s.vectorize(column)
report("split, reorder, vectorize", s)

# 3. Those lanes lie a whole row apart in `centres`. Copy each panel once, with j innermost.
packed = s.cache_read("d", "centres")
s.transform_layout(packed, lambda j, k: (k, j))
s.compute_at(packed, panel)
report("cache_read, compute_at", s)

# A step that would change the answer is refused, and leaves the schedule as it was.
try:
    s.parallel("k")
except heddle.Error as refusal:
    print(f"  ({refusal})")


# 4. Each term still loads from the panel, and loads and stores d. In a tile of several rows, one load serves
# them all, and a temporary that is placed in the tile stays in registers. Written as a function, a schedule
# can leave the tile's size open.
def tiled(s: hk.Schedule) -> None:
    store = s.cache_write("d")
    panel, column = s.split("j", s.choose("vectors", 2, [1, 4]) * s.target.lanes("float32"))
    tile, row = s.split("i", s.choose("rows", 4, [2, 6, 8]))
    s.reorder(panel, tile, "k", row, column)
    s.vectorize(column)
    s.unroll(row)
    s.reverse_compute_at(store, tile)

    packed = s.cache_read("d", "centres")
    s.transform_layout(packed, lambda j, k: (k, j))
    s.compute_at(packed, panel)

    s.partition(tile)  # Only the last tile and panel keep their guards.
    s.partition(panel)
    s.parallel(panel)


s = hk.Schedule(kernel)
tiled(s)
report("tile, cache_write, parallel", s)

# 5. The tuner tries the choices, and checks each one's answers.
tuned = hk.tune(kernel, tiled, budget_seconds=size / 64)
report("tuned", tuned.schedule)
print(f"  ({tuned.schedule.choices}, of {tuned.candidates} candidates)")

# 6. Behind an ONNX node, the same function is an operator. With no schedule of its own it would fuse with its
# neighbours. Either way it has a derivative and a sharding rule.
hk.operator("tutorial", "Manhattan", schedule=tiled)(manhattan)
model = onnx.parser.parse_model(f"""
<ir_version: 9, opset_import: ["" : 20, "tutorial" : 1]>
nearest (float[{size}, {size}] points, float[{size}, {size}] centres) => (float loss) {{
    distances = tutorial.Manhattan(points, centres)
    axes = Constant<value_ints = [1]>()
    least = ReduceMin(distances, axes)
    loss = ReduceSum<keepdims = 0>(least)
}}""")
module = heddle.compile(heddle.vjp(heddle.from_onnx(model), wrt=["points"]))
outputs = module.run(inputs | {"loss.cotangent": np.float32(1)})

np.testing.assert_allclose(outputs["loss"], expected.min(axis=1).sum(), rtol=1e-4)
nearest = inputs["centres"][hk.build(s)(inputs)["d"].argmin(axis=1)]
np.testing.assert_array_equal(outputs["points.grad"], np.sign(inputs["points"] - nearest))
print("In a model, its loss and gradient are right.")
