"""A matmul and an attention kernel in Triton. It runs where Triton is installed, and needs no GPU.

Reads a request as JSON from standard input, and writes the compiled kernel to standard output.
"""

# ruff: noqa: ANN001, ANN201
import json
import sys

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def matmul(
    a, b, c,
    m: tl.constexpr, n: tl.constexpr, k: tl.constexpr,
    tile_m: tl.constexpr, tile_n: tl.constexpr, tile_k: tl.constexpr, precision: tl.constexpr,
):  # fmt: skip
    """c[m, n] = a[m, k] @ b[k, n]. Only a side that the tile does not divide is masked."""
    tiles_across = (n + tile_n - 1) // tile_n
    rows = (tl.program_id(0) // tiles_across * tile_m + tl.arange(0, tile_m))[:, None]
    columns = (tl.program_id(0) % tiles_across * tile_n + tl.arange(0, tile_n))[None, :]
    terms = tl.arange(0, tile_k)
    left = a + rows * k + terms[None, :]
    right = b + terms[:, None] * n + columns
    is_whole: tl.constexpr = m % tile_m + n % tile_n + k % tile_k == 0
    sum_type: tl.constexpr = tl.int32 if a.dtype.element_ty.is_int() else tl.float32
    total = tl.zeros((tile_m, tile_n), sum_type)
    for start in range(0, k, tile_k):
        if is_whole:
            x, y = tl.load(left), tl.load(right)
        else:
            x = tl.load(left, (rows < m) & (start + terms[None, :] < k), 0)
            y = tl.load(right, (columns < n) & (start + terms[:, None] < k), 0)
        total = tl.dot(x, y, total, input_precision=precision, out_dtype=sum_type)
        left += tile_k
        right += tile_k * n
    inside = None if is_whole else (rows < m) & (columns < n)
    tl.store(c + rows * n + columns, total.to(c.dtype.element_ty), inside)


@triton.jit
def attention(
    q, k, v, y, length: tl.constexpr, head: tl.constexpr, tile_queries: tl.constexpr, tile_keys: tl.constexpr
):
    """y = softmax(q @ k.T / sqrt(head)) @ v, for each head of [length, head]. Tiles divide the length."""
    tiles_in_head = length // tile_queries
    features = tl.arange(0, head)
    own = (tl.program_id(0) * tile_queries + tl.arange(0, tile_queries))[:, None] * head + features[None, :]
    keys = tl.program_id(0) // tiles_in_head * length + tl.arange(0, tile_keys)
    key_pointers = k + keys[None, :] * head + features[:, None]
    value_pointers = v + keys[:, None] * head + features[None, :]
    scale: tl.constexpr = 1.4426950408889634 / head**0.5  # Exponentials are to base 2.

    queries = tl.load(q + own)
    peak = tl.full((tile_queries,), float("-inf"), tl.float32)
    mass = tl.zeros((tile_queries,), tl.float32)
    total = tl.zeros((tile_queries, head), tl.float32)
    for _ in range(0, length, tile_keys):
        scores = tl.dot(queries, tl.load(key_pointers))
        new_peak = tl.maximum(peak, tl.max(scores, 1) * scale)
        weights = tl.exp2(scores * scale - new_peak[:, None])
        decay = tl.exp2(peak - new_peak)
        mass = mass * decay + tl.sum(weights, 1)
        total = tl.dot(weights.to(v.dtype.element_ty), tl.load(value_pointers), total * decay[:, None])
        peak = new_peak
        key_pointers += tile_keys * head
        value_pointers += tile_keys * head
    tl.store(y + own, (total / mass[:, None]).to(y.dtype.element_ty))


def build(kernel, architecture, pointers, constants, options):
    function = {"matmul": matmul, "attention": attention}[kernel]
    is_amd = architecture.startswith("gfx")
    types = [f"*{element}" for element in pointers] + ["constexpr"] * len(constants)
    # What Triton's launcher would find out about PyTorch's tensors: aligned, and smaller than 2 GiB.
    facts = [["tt.divisibility", 16]] + [["tt.pointer_range", 32]] * is_amd
    source = ASTSource(
        function,
        dict(zip(function.arg_names, types, strict=True)),
        constants,
        {(position,): facts for position in range(len(pointers))},
    )
    target = GPUTarget("hip", architecture, 64) if is_amd else GPUTarget("cuda", int(architecture[3:]), 32)
    compiled = triton.compile(source, target, options)
    return {
        "code": compiled.asm["llir" if is_amd else "ptx"],
        "assembly": compiled.asm["amdgcn" if is_amd else "ptx"],
        "threads": compiled.metadata.num_warps * target.warp_size,
        "shared_bytes": compiled.metadata.shared,
    }


if __name__ == "__main__":
    json.dump([build(**request) for request in json.load(sys.stdin)], sys.stdout)
