"""Differentiates a hand-written histogram kernel, atomics and barriers included.

python tutorials/histogram.py [target]

A GPU target, such as cuda:sm_90 or rocm:gfx942, runs in the emulator, which also looks for races.
"""

import sys

import numpy as np

import heddle

target = sys.argv[1] if len(sys.argv) > 1 else "cpu"
device = "cpu" if target.startswith("cpu") else "emulator"

# Each sample in [0, 1) shares its weight between the two nearest of 16 bins, so the result varies smoothly
# with both. A block sums 64 samples in shared memory, and then adds its counts to the result.
histogram = heddle.kernel.parse("""
func histogram<n>(x: f64[n], weight: f64[n]) -> (counts: f64[16]) {
  blocks for b in (n + 63) // 64 {
    allocate local: f64[16]
    thread_x for t in 64 {
      let i = b * 64 + t
      if i < n {
        let position = x[i] * 15
        let bin = i64(position)
        let share = position - f64(bin)
        atomic_add local[bin], weight[i] * (1 - share)
        atomic_add local[bin + 1], weight[i] * share
      }
      barrier
      if t < 16 { atomic_add counts[t], local[t] }
    }
  }
}
""")

# The reverse of an atomic add is a plain load of the bin's adjoint, and the barrier reappears between the two
# halves. The bins are computed again, so nothing is stored for the reverse sweep.
gradient = heddle.kernel.vjp(histogram)
print(gradient)

count = heddle.kernel.build(histogram, target, device=device)
reverse = heddle.kernel.build(gradient, target, device=device)
forward = heddle.kernel.build(heddle.kernel.jvp(histogram, wrt=["x"]), target, device=device)

random = np.random.default_rng(0)
x, weight = random.uniform(0.05, 0.95, 1000), random.uniform(0.5, 1.5, 1000)
cotangent, direction = random.standard_normal(16), random.standard_normal(1000)

# Three ways to one number: how fast `cotangent @ counts` changes as the samples move along `direction`.
step = 1e-7
ahead, behind = (count(x=x + sign * step * direction, weight=weight)["counts"] for sign in (1, -1))
slopes = {
    "finite difference": cotangent @ (ahead - behind) / (2 * step),
    "forward mode": cotangent @ forward(x=x, weight=weight, x_tangent=direction)["counts_tangent"],
    "reverse mode": direction @ reverse(x=x, weight=weight, counts_cotangent=cotangent)["x_grad"],
}
for name, slope in slopes.items():
    print(f"{name:<18}{slope:.6f}")
    np.testing.assert_allclose(slope, slopes["finite difference"], rtol=1e-6)

# Gradient descent on the samples themselves bends their histogram into a bell.
bell = np.exp(-(np.linspace(-2, 2, 16) ** 2) / 2)
bell *= weight.sum() / bell.sum()
losses = []
for _ in range(60):
    error = count(x=x, weight=weight)["counts"] - bell
    losses.append(error @ error / 2)
    x = np.clip(x - 2e-5 * reverse(x=x, weight=weight, counts_cotangent=error)["x_grad"], 0, 0.999)
print(f"the distance to a bell falls from {losses[0]:.1f} to {losses[-1]:.1f}")
assert losses[-1] < losses[0] / 10

# An atomic's result depends on which thread came first. Where threads may contend, Heddle refuses to guess.
running = heddle.kernel.parse("""
func running<n>(bin: i64[n], weight: f64[n]) -> (counts: f64[16], before: f64[n]) {
  parallel for i in n { before[i] = atomic_add counts[bin[i]], weight[i] }
}
""")
try:
    heddle.kernel.vjp(running)
except heddle.Error as error:
    print(error)
