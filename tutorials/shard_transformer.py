"""Shards a transformer block over four devices, by annotating its input and six weights.

python tutorials/shard_transformer.py                 # the devices are threads of this process
mpirun -np 4 python tutorials/shard_transformer.py    # one process for each device
"""

import os

import numpy as np
import onnx
import onnx.parser

import heddle

# 1. The model knows nothing of devices: attention with four heads, then a feed-forward network.
BLOCK = """
<ir_version: 10, opset_import: ["" : 20]>
block (float[2, 16, 64] x) => (float[2, 16, 64] y)
<int64[4] by_head = {2, 16, 4, 16}, int64[3] joined = {2, 16, 64}, float scale = {0.25}>
{
    normed = LayerNormalization(x, gain_1)
    q = MatMul(normed, w_query)
    k = MatMul(normed, w_key)
    v = MatMul(normed, w_value)
    q_split = Reshape(q, by_head)
    k_split = Reshape(k, by_head)
    v_split = Reshape(v, by_head)
    q_heads = Transpose<perm = [0, 2, 1, 3]>(q_split)
    k_heads = Transpose<perm = [0, 2, 3, 1]>(k_split)
    v_heads = Transpose<perm = [0, 2, 1, 3]>(v_split)
    scores = MatMul(q_heads, k_heads)
    scaled = Mul(scores, scale)
    attention = Softmax(scaled)
    mixed = MatMul(attention, v_heads)
    mixed_split = Transpose<perm = [0, 2, 1, 3]>(mixed)
    context = Reshape(mixed_split, joined)
    attended = MatMul(context, w_out)
    h = Add(x, attended)

    normed_h = LayerNormalization(h, gain_2)
    wide = MatMul(normed_h, w_up)
    shifted = Add(wide, bias_up)
    active = Gelu(shifted)
    narrow = MatMul(active, w_down)
    y = Add(h, narrow)
}
"""
WEIGHTS = {
    **dict.fromkeys(["w_query", "w_key", "w_value", "w_out"], (64, 64)),
    **{"w_up": (64, 256), "bias_up": (256,), "w_down": (256, 64), "gain_1": (64,), "gain_2": (64,)},
}

random = np.random.default_rng(0)  # Every rank must build the same model and give the same inputs.
model = onnx.parser.parse_model(BLOCK)
for name, shape in WEIGHTS.items():
    model.graph.initializer.append(
        onnx.numpy_helper.from_array(random.standard_normal(shape, np.float32) / 8, name)
    )
inputs = {"x": random.standard_normal((2, 16, 64), np.float32)}

# 2. A mesh names the devices: here two halves of the batch, each on two halves of the model. A sharding
# lists, for each dimension of a value, the axes that cut it. As in Megatron-LM, the first product of each
# half of the block is cut by columns and the second by rows, so that nothing is exchanged between them.
mesh = {"data": 2, "model": 2}
shardings = {
    "x": '[{"data"}, {}, {}]',
    "w_*": '[{}, {"model"}]',  # A glob; the names below win over it.
    "w_out": '[{"model"}, {}]',
    "w_down": '[{"model"}, {}]',
}

# 3. Heddle works out the rest. The columns of w_query become heads as they pass through the reshape, and the
# bias follows the columns that it is added to.
found = heddle.propagate_shardings(heddle.from_onnx(model), mesh=mesh, shardings=shardings)
assert found["attention"] == '[{"data"}, {"model"}, {}, {}]'
assert found["bias_up"] == '[{"model"}]'

# 4. Compiling gives one program that all ranks run. A product whose inner dimension is cut leaves each device
# with a partial sum, so there are two all-reduces. The report says where each comes from.
sharded = heddle.compile(model, mesh=mesh, shardings=shardings)
report = sharded.report()
assert [collective["kind"] for collective in report["collectives"]] == ["all_reduce", "all_reduce"]

# 5. Each rank is given the whole input and gets the whole output, but holds only its own part of the weights.
device = "auto" if "OMPI_COMM_WORLD_SIZE" in os.environ else "emulator"
y = sharded.run(inputs, device=device)["y"]
single = heddle.compile(model)
np.testing.assert_allclose(y, single.run(inputs)["y"], atol=1e-5)

if sharded.rank == 0:
    for name in ("q", "attention", "attended", "bias_up", "active", "y"):
        print(f"{name:10} {found[name]}")
    for collective in report["collectives"]:
        print(f"{collective['kind']} of {collective['bytes']} bytes: {collective['cause']}")
    whole, part = (module.report()["memory"]["weight_bytes"] for module in (single, sharded))
    print(f"each device holds {part} of {whole} bytes of weights, and the results agree")
