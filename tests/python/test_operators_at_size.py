"""Operators whose algorithm changes with the size, at the sizes of real models and over ranges of sizes."""

import numpy as np
import pytest

import heddle
from operator_cases import REFERENCE, Case, between, real, scalar, truth, whole
from oracle import assert_same, run_onnxruntime
from sample_models import parse


def crowded_boxes(count):
    corners = between(0, 300, 1, count, 2)
    return np.concatenate([corners, corners + between(20, 60, 1, count, 2)], axis=2)


LARGE = {
    "top of a vocabulary": lambda: Case("TopK", real(2, 50257), [50], outputs=2),
    "top with ties": lambda: Case("TopK", whole(0, 3, 70_001, 2), [33], outputs=2, axis=0, largest=0),
    "sort": lambda: Case("TopK", whole(0, 9999, 50257), [50257], outputs=2),
    "running sum": lambda: Case("CumSum", whole(-9, 9, 2, 300_001), 1),
    "nonzero": lambda: Case("NonZero", truth(701, 503)),
    "unique": lambda: Case("Unique", whole(0, 30_000, 50_000), outputs=4, sorted=0),
    "boxes": lambda: Case(
        "NonMaxSuppression", crowded_boxes(100_000), real(1, 1, 100_000), [10**9], scalar(0.3)
    ),
    "scatter": lambda: Case(
        "ScatterElements", real(1 << 20), np.random.default_rng(0).permutation(1 << 20), real(1 << 20)
    ),
    "scatter sum": lambda: Case(
        "ScatterND",
        whole(0, 9, 50_000, 8),
        whole(0, 50_000, 200_000, 1),
        whole(0, 9, 200_000, 8),
        reduction="add",
    ),
}


@pytest.mark.parametrize("name", LARGE)
def test_a_large_case_matches_onnxruntime(name):
    case = LARGE[name]()
    assert_same(case.run(), case.expected())


# Each makes a case whose first input has `n` rows, as has any other with that many.
RANGED = {
    "TopK": lambda n: Case("TopK", real(n, 3), [1], outputs=2, axis=0),
    "CumSum": lambda n: Case("CumSum", whole(-9, 9, n, 3), 0, reverse=1),
    "NonZero": lambda n: Case("NonZero", truth(n, 3)),
    "Unique": lambda n: Case("Unique", whole(0, 50, n), outputs=4, sorted=0),
    "ScatterElements": lambda n: Case(
        "ScatterElements", real(n, 3), whole(0, n, n, 3), real(n, 3), reduction="max"
    ),
    "ScatterND": lambda n: Case(
        "ScatterND", real(n, 2, 9), whole(-n, n, n, 1), real(n, 2, 9), reduction="add"
    ),
    "Det": lambda n: Case("Det", real(n, 3, 3)),
    "LogCumSumExp": lambda n: Case("LogCumSumExp", real(n), opset=29, expect=REFERENCE),
}


@pytest.mark.parametrize("op", RANGED)
def test_one_module_serves_a_range_of_sizes(op, tmp_path):
    model = RANGED[op](2).model()
    for value in model.graph.input:
        value.type.tensor_type.shape.dim[0].dim_param = "n"
    heddle.compile(model, dims={"n": (1, 1100)}).save(tmp_path / "m.heddle")
    module = heddle.load(tmp_path / "m.heddle")
    for case in map(RANGED[op], (1100, 1, 16, 257)):
        outputs = module.run(case.inputs)
        assert_same([outputs[name] for name in case.outputs], case.expected())


@pytest.mark.parametrize("length", [400, 44_100, 37 * 41, 1 << 17])
def test_a_long_transform_matches_numpy_and_has_an_inverse(length):
    signal = real(2, length, 1, dtype=np.float64)
    [spectrum] = Case("DFT", signal, onesided=1).run()
    np.testing.assert_allclose(spectrum @ [1, 1j], np.fft.rfft(signal[..., 0]), atol=1e-10)
    assert_same(Case("DFT", spectrum, length, onesided=1, inverse=1).run(), [signal])


def test_a_large_prime_length_is_refused():
    with pytest.raises(heddle.Error, match="factor 4099 is not supported"):
        Case("DFT", real(1, 2 * 4099, 1)).run()


DETECTOR = """
detector (float[40, 4] boxes, float[40] scores, float limit, float[1, 3, 9, 11] image)
    => (float[] pooled, float[] totals, float[] marked, float[] distinct)
    <int64[2] front = {0, 1}, int64[1] zero = {0}, int64 two = {2},
     int64[1] most = {9}, float overlap = {0.3}> {
    is_good = Greater(scores, limit)
    good_boxes = Compress<axis = 0>(boxes, is_good)
    good_scores = Compress(scores, is_good)
    batch = Unsqueeze(good_boxes, zero)
    classes = Unsqueeze(good_scores, front)
    rows = NonMaxSuppression(batch, classes, most, overlap)
    kept = Gather<axis = 1>(rows, two)
    regions = Gather(good_boxes, kept)
    images = Sub(kept, kept)
    pooled = RoiAlign<output_height = 2, output_width = 2>(image, regions, images)
    totals = CumSum(good_scores, zero)
    kept_scores = Gather(good_scores, kept)
    marked = ScatterElements<reduction = "add">(scores, kept, kept_scores)
    distinct = Unique(good_scores)
}
"""


@pytest.mark.parametrize("target", ["cpu", "nvptx:sm_90"])
def test_a_detector_may_find_all_or_some_or_nothing(target):
    model = parse(DETECTOR)
    module = heddle.compile(model, target=target)
    inputs = {"boxes": crowded_boxes(40)[0] / 30, "scores": between(0, 1, 40), "image": real(1, 3, 9, 11)}
    for limit in (0, 1, 0.7):
        inputs["limit"] = np.asarray(limit, np.float32)
        outputs = module.run(inputs, device="auto" if target == "cpu" else "emulator")
        assert_same(outputs.values(), run_onnxruntime(model, inputs))


def test_a_huge_region_takes_bounded_work():
    image, region = np.ones((1, 1, 4, 4), np.float32), np.float32([[-1e6, -1e6, 1e6, 1e6]])
    [result] = Case("RoiAlign", image, region, np.int64([0]), mode="max").run()
    assert 0 < result.item() <= 1


COUNT = 200_000
# Five standard errors of a mean of that many draws whose deviation is 1.
SLACK = 5 / COUNT**0.5


def test_draws_have_their_distributions():
    [uniform] = Case("RandomUniform", shape=[COUNT], low=1.0, high=3.0).run()
    assert np.abs(np.sort(uniform) - np.linspace(1, 3, COUNT)).max() < SLACK
    assert abs(np.corrcoef(uniform[1:], uniform[:-1])[0, 1]) < SLACK
    [normal] = Case("RandomNormal", shape=[COUNT], mean=2.0, scale=0.5).run()
    moments = normal.mean(), normal.std(), np.mean(abs(normal - 2) < 0.5)
    assert moments == pytest.approx((2, 0.5, 0.6827), abs=SLACK)
    chances = np.float32([0.1, 0.0, 0.6, 0.3])
    [picks] = Case("Multinomial", np.log(chances + 1e-30)[None] + 7, sample_size=COUNT).run()
    assert np.bincount(picks[0]) / COUNT == pytest.approx(chances, abs=SLACK)
    x = real(COUNT)
    dropped, mask = Case("Dropout", x, scalar(0.2), scalar(True, bool), outputs=2).run()
    assert mask.mean() == pytest.approx(0.8, abs=SLACK)
    assert_same([dropped], [x * mask * np.float32(1.25)])


def test_two_nodes_draw_differently_even_under_one_name():
    model = Case("RandomUniform", shape=[9]).model()
    other = model.graph.node.add()
    other.CopyFrom(model.graph.node[0])
    other.output[0] = "other"
    outputs = heddle.compile(model, outputs=["y0", "other"]).run({})
    assert not np.any(outputs["y0"] == outputs["other"])
