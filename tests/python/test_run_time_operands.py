"""Axes, steps, scales and counts that arrive with the inputs. One engine serves all their values."""

import numpy as np
import pytest

import peer
import tenon
from graphs import Graph

LOWEST, HIGHEST = np.iinfo(np.int64).min, np.iinfo(np.int64).max


class Built:
    def __init__(self, g, path, device):
        self._g, self._path = g, path
        self._engine = tenon.build(path, device=device, precision="fp32", effort=0, strict=True)

    def _inputs(self, values):
        """`values` are for the last inputs."""
        names = list(self._g.inputs)[-len(values) :]
        given = {name: np.array(x, self._g.inputs[name][1]) for name, x in zip(names, values, strict=True)}
        return self._g.sample(n=3, h=9, w=14, k=2) | given

    def check(self, *values):
        inputs = self._inputs(values)
        peer.assert_matches(self._engine.run(inputs), self._path, inputs, 1e-5)

    def refuses(self, *values, message):
        with pytest.raises(tenon.BadInputError, match=message):
            self._engine.run(self._inputs(values))


@pytest.fixture
def build(tmp_path, device):
    return lambda g, *outputs: Built(g, g.save(tmp_path / "model.onnx", *outputs), device)


def test_axes_of_reductions(build):
    g = Graph(18)
    x, axes = g.input("n", 4, "h"), g.input(2, dtype="int64")
    built = build(g, g.ReduceL2(x, axes), g.ReduceMean(x, axes, keepdims=0), g.ReduceLogSumExp(x, axes))
    for chosen in ([0, 1], [2, 0], [-1, -2]):
        built.check(chosen)
    for wrong in ([0, 3], [-4, 0], [2, -1]):
        built.refuses(wrong, message="reducel2.* rank 3, each at most once")


@pytest.mark.parametrize("noop", [0, 1])
def test_any_number_of_axes(build, noop):
    g = Graph(18)
    built = build(g, g.ReduceSum(g.input(2, 3, 4), g.input("k", dtype="int64"), noop_with_empty_axes=noop))
    for chosen in ([], [1], [0, 2], [2, 1, 0]):
        built.check(chosen)


def test_axes_of_size_one(build):
    g = Graph()
    x, ones, axes = g.input("n", 5), g.input(1, 1, 1, "h"), g.input(2, dtype="int64")
    built = build(g, g.Unsqueeze(x, axes), g.Squeeze(ones, axes))
    for chosen in ([0, 1], [2, 0], [-2, -3]):
        built.check(chosen)
    built.refuses([0, 3], message="squeeze1")


def test_shapes(build):
    g = Graph()
    x, shape = g.input("n", 4, 6), g.input(3, dtype="int64")
    built = build(g, g.Reshape(x, shape), g.Reshape(x, g.Concat([0], g.Slice(shape, [1], [2]), [-1], axis=0)))
    for sizes in ([6, 2, 6], [0, 8, -1], [-1, 0, 2], [1, 12, 0]):
        built.check(sizes)
    built.refuses([-1, 2, -1], message="negative size")
    built.refuses([5, 2, 6], message="as many elements")


def test_slices(build):
    g = Graph()
    x = g.input("n", "h", 6)
    starts, ends, axes, steps = (g.input(2, dtype="int64") for _ in range(4))
    built = build(g, g.Slice(x, starts, ends, axes, steps), g.Slice(x, starts, ends, [2, 1], steps))
    built.check([1, -4], [HIGHEST, -1], [0, 2], [1, 2])
    built.check([-1, 100], [LOWEST, 2], [-1, 1], [-1, -3])
    built.check([4, 0], [2, 5], [1, 0], [1, HIGHEST])
    built.refuses([0, 0], [1, 1], [0, 1], [1, 0], message="steps that are not zero")


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_padding(build, mode):
    g = Graph(19)
    x, pads, axes = g.input(4, "h", 6), g.input(4, dtype="int64"), g.input(2, dtype="int64")
    built = build(g, g.Pad(x, pads, None, axes, mode=mode))
    built.check([1, 2, 3, 0], [1, 2])
    built.check([2, 0, 1, 3], [-1, 0])


def test_the_axis_of_a_transform_or_a_running_sum(build):
    g = Graph(20)
    x, axis = g.input(2, 8, 4, 2), g.input(dtype="int64")
    built = build(g, g.DFT(x, None, axis), g.CumSum(x, axis))
    for chosen in (1, 2, -2):
        built.check(chosen)
    built.refuses(3, message="an axis in range")


@pytest.mark.parametrize("dtype", ["int64", "float32"])
def test_ranges(build, dtype):
    g = Graph()
    built = build(g, g.Range(*(g.input(dtype=dtype) for _ in range(3))))
    for bounds in ([0, 10, 3], [10, -5, -4], [3, 3, 1], [5, 0, 1], [0.5, 4.75, 1.25]):
        built.check(*bounds)
    built.refuses(0, 1, 0, message="a delta that is not zero")


@pytest.mark.parametrize(
    "method",
    [{}, {"mode": "linear"}, {"mode": "cubic", "exclude_outside": 1}, {"mode": "linear", "antialias": 1}],
    ids=str,
)
def test_scales(build, method):
    g = Graph(19)
    x = g.input("n", 2, "h", "w")
    built = build(g, g.Resize(x, None, g.Concat([1.0, 1.0], g.input(2), axis=0), **method))
    for scales in ([2, 3], [0.5, 0.3], [1, 1.5]):
        built.check(scales)
    built.refuses([1, -1], message="positive scales")


@pytest.mark.parametrize("policy", ["stretch", "not_larger", "not_smaller"])
def test_sizes_with_antialiasing(build, policy):
    g = Graph(19)
    options = {"axes": [2, 3], "mode": "cubic", "antialias": 1, "keep_aspect_ratio_policy": policy}
    built = build(g, g.Resize(g.input(1, 2, "h", "w"), None, None, g.input(2, dtype="int64"), **options))
    for sizes in ([3, 5], [12, 4], [18, 30]):
        built.check(sizes)


def test_a_crop_to_resize(build):
    g = Graph(19)
    options = {"mode": "linear", "coordinate_transformation_mode": "tf_crop_and_resize", "axes": [2, 3]}
    built = build(
        g, g.Resize(g.input(1, 2, "h", "w"), g.input(4), None, [5, 4], extrapolation_value=7.0, **options)
    )
    built.check([0.1, 0.2, 0.7, 0.9])
    built.check([0.4, -0.3, 1.3, 0.8])


def test_the_depth_of_one_hot(build):
    g = Graph()
    built = build(g, g.OneHot(g.input(4, dtype="int64"), g.input(), [0.0, 2.0], axis=0))
    built.check([0, 2, -1, 7], 3)
    built.check([0, 2, -1, 7], 9)


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize(("opset", "ratio"), [(10, 0), (16, 0), (16, 2)])
def test_aligned_boxes(build, mode, opset, ratio):
    g = Graph(opset)
    x, boxes, images = g.input("n", 2, "h", "w"), g.input("k", 4), g.input("k", dtype="int64")
    options = {"output_height": 3, "output_width": 2, "sampling_ratio": ratio, "spatial_scale": 0.5}
    built = build(g, g.RoiAlign(x, boxes, images, mode=mode, **options))
    built.check([[0, 0, 27, 17], [3.3, 2.1, 4, 9], [-9, -5, 12, 40], [5, 5, 5, 5]], [2, 0, 1, 1])
    built.check(np.zeros((0, 4)), [])
    built.refuses([[0, 0, 1, 1]], [3], message="out of range")


def test_pooled_boxes(build):
    g = Graph()
    x, boxes = g.input("n", 2, "h", "w"), g.input("k", 5)
    built = build(g, g.MaxRoiPool(x, boxes, pooled_shape=[2, 3], spatial_scale=0.5))
    built.check([[0, 0, 0, 27, 17], [2, 3, 1, 5, 9], [1, -9, -5, 12, 40], [1, 60, 60, 70, 70]])


def test_weights_and_matrices_of_dynamic_size(build):
    g = Graph()
    x, weights, square = g.input("n", 4, "h", "w"), g.input("k", 2, 3, 2), g.input(2, "n", "n")
    built = build(g, g.Conv(x, weights, group=2, pads=[1, 0, 2, 1], strides=[2, 1]), g.Det(square))
    built.check(g.values(6, 2, 3, 2), g.values(2, 3, 3))
    built.check(g.values(2, 2, 3, 2), g.values(2, 3, 3))
