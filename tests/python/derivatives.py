"""Checking both modes of differentiation against finite differences in float64, and against each other."""

import numpy as np

import heddle

STEP = 1e-6
TOLERANCE = 1e-6


def inner(left, right):
    return sum(float(np.vdot(left[name], right[name])) for name in left)


def draw_like(arrays, random):
    return {name: random.standard_normal(np.shape(array)) for name, array in arrays.items()}


def floats_of(arrays):
    return {name: array for name, array in arrays.items() if array.dtype == np.float64}


def difference_quotient(function, point, direction):
    ahead, behind = (
        function({**point, **{name: np.asarray(point[name] + step * d) for name, d in direction.items()}})
        for step in (STEP, -STEP)
    )
    return {name: (ahead[name] - behind[name]) / (2 * STEP) for name in floats_of(ahead)}


def assert_close(actual, expected, what, tolerance=TOLERANCE):
    assert np.shape(actual) == np.shape(expected), what
    assert np.all(np.isfinite(actual)), what
    scale = max(1, np.abs(expected).max(initial=0))
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale, err_msg=what)


class Derivatives:
    """Both modes of a graph, compiled."""

    def __init__(self, graph, wrt, device="auto", **options):
        self.wrt, self.device = wrt, device
        self.forward = heddle.compile(heddle.jvp(graph, wrt), **options)
        self.reverse = heddle.compile(heddle.vjp(graph, wrt), **options)

    def run(self, module, inputs, seeds, ends):
        """All the outputs, and the derivatives by what they are of. Seeds and derivatives come last."""
        names = [value.name for value in module.inputs[-len(seeds) :]]
        outputs = module.run({**inputs, **dict(zip(names, seeds.values(), strict=True))}, device=self.device)
        added = module.outputs[-len(ends) :]
        return outputs, {end: outputs[value.name] for end, value in zip(ends, added, strict=True)}

    def check(self, function, inputs, weights=None):
        """`function` gives the graph's outputs for any values of its inputs and of `weights`."""
        random = np.random.default_rng(1)
        point = {**inputs, **(weights or {})}
        values = floats_of(function(point))
        tangents = draw_like({name: point[name] for name in self.wrt}, random)
        cotangents = draw_like(values, random)
        forward, pushed = self.run(self.forward, inputs, tangents, list(values))
        reverse, gradients = self.run(self.reverse, inputs, cotangents, self.wrt)

        for name, slope in difference_quotient(function, point, tangents).items():
            assert_close(forward[name], values[name], name)
            assert_close(reverse[name], values[name], name)
            assert_close(pushed[name], slope, f"{name}.tangent")
        size = sum(np.abs(values[name]).sum() for name in values)
        for name, gradient in gradients.items():
            assert gradient.shape == point[name].shape
            slope = inner(cotangents, difference_quotient(function, point, {name: tangents[name]}))
            assert_close(np.vdot(gradient, tangents[name]), slope, f"{name}.grad", TOLERANCE + 1e-9 * size)
        assert_close(inner(tangents, gradients), inner(cotangents, pushed), "the two modes", 1e-10)


def check_derivatives(graph, inputs, wrt=None, **options):
    wrt = wrt or list(floats_of(inputs))
    Derivatives(graph, wrt, **options).check(heddle.compile(graph).run, inputs)
