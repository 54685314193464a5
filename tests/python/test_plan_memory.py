"""`heddle.plan_memory`."""

import numpy as np
import pytest

import heddle


def height(buffers, offsets):
    """After checking every pair."""
    start, end, size = np.array(buffers).T
    low = np.array(offsets)
    share_a_step = (start[:, None] < end) & (start < end[:, None])
    share_a_byte = (low[:, None] < low + size) & (low < (low + size)[:, None])
    assert low.min() >= 0
    assert (share_a_step & share_a_byte).sum() == len(buffers)
    return (low + size).max()


def perfect_packing(seed, count, side=1024):
    """Cuts a square into rectangles, so that `side` is the least height and no byte of it is spare."""
    random = np.random.default_rng(seed)
    pieces = [(0, side, side)]
    while len(pieces) < count:
        areas = np.sqrt([(end - start - 1) * (size - 1) for start, end, size in pieces])
        start, end, size = pieces.pop(random.choice(len(pieces), p=areas / areas.sum()))
        if random.random() < 0.5:
            cut = int(random.integers(start + 1, end))
            pieces += [(start, cut, size), (cut, end, size)]
        else:
            cut = int(random.integers(1, size))
            pieces += [(start, end, cut), (start, end, size - cut)]
    return [pieces[i] for i in random.permutation(count)]


def scattered(seed, count):
    """Lifetimes and sizes that have nothing to do with each other."""
    random = np.random.default_rng(seed)
    starts, lives, sizes = (random.integers(1, most, count) for most in (1000, 300, 1000))
    return np.stack([starts, starts + lives, sizes], axis=1).tolist()


def lower_bound(buffers):
    return max(sum(size for start, end, size in buffers if start <= now < end) for now, _, _ in buffers)


@pytest.mark.parametrize("seed", range(3))
def test_finds_a_perfect_packing(seed):
    buffers = perfect_packing(seed, 300)
    assert height(buffers, heddle.plan_memory(buffers, capacity=1024, time_limit_seconds=100)) == 1024
    assert height(buffers, heddle.plan_memory(buffers, time_limit_seconds=100)) == 1024


@pytest.mark.parametrize("seed", range(3))
def test_fits_a_capacity_that_the_heuristic_misses(seed):
    buffers = scattered(seed, 200)
    capacity = lower_bound(buffers) * 102 // 100
    with pytest.raises(heddle.Error, match=f"found no plan within a capacity of {capacity}"):
        heddle.plan_memory(buffers, capacity, time_limit_seconds=0)
    assert height(buffers, heddle.plan_memory(buffers, capacity, time_limit_seconds=100)) <= capacity


def test_takes_arrays_and_empty_problems():
    assert heddle.plan_memory([]) == []
    assert heddle.plan_memory(np.array([[0, 1, 8], [1, 2, 8], [5, 5, 9], [0, 9, 0]])) == [0, 0, 0, 0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([(0, 2, 8), (1, 3, 8)], 15), "16 bytes are live at once"),
        (([(3, 2, 8)],), "buffer 0 ends at 2, before it starts at 3"),
        (([(0, 2, -8)],), "negative size"),
        (([(0, 1, 2**62)] * 2,), "add up to more than"),
        (([(0, 2)],), r"must be \(start, end, size\)"),
        (([(0, 2, 1.5)],), "must be an integer"),
        (([], None, -1), "at least 0 seconds"),
        (([], None, "soon"), "must be a number"),
    ],
)
def test_refuses(arguments, message):
    with pytest.raises(heddle.Error, match=message):
        heddle.plan_memory(*arguments)
