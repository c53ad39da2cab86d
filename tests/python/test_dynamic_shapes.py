"""Shapes that break what a dynamic engine assumes, and control flow."""

import numpy as np
import pytest

import peer
import random_graphs
import tenon
from graphs import Graph


@pytest.fixture
def check(tmp_path, device):
    """Compares a saved and reloaded engine on each set of inputs."""

    def run(g, outputs, *feeds, **options):
        path = g.save(tmp_path / "model.onnx", *outputs)
        tenon.build(path, device=device, precision="fp32", effort=0, strict=True, **options).save(
            tmp_path / "e"
        )
        engine = tenon.load(tmp_path / "e", device=device)
        for inputs in feeds:
            peer.assert_matches(engine.run(inputs), path, inputs, 1e-5)
        return engine

    return run


def test_a_dynamic_size_of_one_broadcasts(check):
    g = Graph()
    x, y = g.input("a", 3), g.input("b", 3)
    sizes = [(4, 4), (1, 5), (5, 1), (0, 1)]
    engine = check(g, [g.Add(x, y)], *(g.sample(a=a, b=b) for a, b in sizes))
    with pytest.raises(tenon.BadInputError, match=r"add0.* to broadcast"):
        engine.run(g.sample(a=2, b=3))


def test_the_last_row_broadcasts_in_the_one_engine(check, caplog):
    g = Graph()
    x = g.input("n", 3)
    check(g, [g.Div(x, g.Slice(x, [-1], [2**62]))], g.sample(n=1), g.sample(n=6))
    assert "building again" not in caplog.text


def test_expanding_checks_the_shape_that_it_is_given(check):
    g = Graph()
    x, y = g.input("a", 3), g.input("b", 3)
    engine = check(g, [g.Expand(x, g.Shape(y))], g.sample(a=1, b=5), g.sample(a=5, b=1))
    with pytest.raises(tenon.BadInputError, match=r"expand1.* to broadcast"):
        engine.run(g.sample(a=2, b=3))


def test_a_size_of_one_broadcasts_at_the_shapes_to_tune_for(check, caplog):
    g = Graph()
    y = g.Mul(g.input("a", 3), g.input("b", 3))
    check(g, [y], g.sample(a=1, b=7), g.sample(a=2, b=2), dims={"a": (1, 1, 2), "b": (1, 4, 8)})
    assert "building again" not in caplog.text


def test_a_size_from_data_broadcasts_when_it_is_one(check):
    g = Graph()
    x, first, second = g.input(6), g.input(6, dtype="bool"), g.input(6, dtype="bool")

    def keeping(a, b):
        return g.sample() | {first: np.arange(6) < a, second: np.arange(6) < b}

    y = g.Sub(g.Compress(x, first), g.Compress(x, second))
    engine = check(g, [y], keeping(3, 3), keeping(1, 4), keeping(5, 1), keeping(1, 0), keeping(2, 2))
    with pytest.raises(tenon.BadInputError, match=r"sub2.* to broadcast"):
        engine.run(keeping(2, 3))


@pytest.mark.parametrize("shapes", [None, {"x0": ((1, 3, 2, 2), (2, 3, 4, 5), (4, 3, 9, 9)), "x1": (7,)}])
def test_sizes_that_share_a_name_by_accident(check, shapes):
    g = Graph()
    x, y = g.input("N", 3, "N", "N"), g.input("N")
    check(g, [g.Relu(x), g.Neg(y)], {x: g.values(2, 3, 4, 5), y: g.values(7)}, shapes=shapes)


def test_sizes_to_tune_for_are_found_when_one_is_the_sum_of_two(check, caplog):
    g = Graph()
    y = g.Add(g.Concat(g.input(2, "past"), g.input(2, "new"), axis=1), g.input(2, "total"))
    check(g, [y], g.sample(past=3, new=2, total=5), g.sample(past=0, new=4, total=4))
    assert "building again" not in caplog.text


def test_a_sum_over_nothing_looks_up_no_index(check):
    g = Graph()
    x = g.input("n")
    y = g.ReduceSum(g.Compress(g.ConstantOfShape(g.Shape(x)), g.Greater(x, 0.0)))
    check(g, [y], g.sample(n=0), g.sample(n=5), dims={"n": (0, 0, 5)})


def test_samples_that_only_show_rounding_do_not_fail_a_build(check):
    g = Graph()
    x = g.Where(g.Less(g.input(4, 21), 0.0), "x0", 0.37)  # All equal on the build's samples.
    engine = check(g, [g.MeanVarianceNormalization(x, axes=[1])], g.sample())
    assert engine.describe().checks


def test_sizes_that_double_in_length_with_each_node(check):
    g = Graph()
    x, starts, ends = g.input("n"), g.input(1, dtype="int64"), g.input(1, dtype="int64")
    for _ in range(24):
        x = g.Slice(x, starts, ends)
    bounds = [(1, -1), (0, 40), (-70, 65), (5, 2)]
    check(g, [x], *(g.sample(n=80) | {starts: np.array([a]), ends: np.array([b])} for a, b in bounds))


def test_padding_to_whole_windows_and_cropping_back_needs_no_host(check):
    g = Graph()
    x = g.input("n")
    for _ in range(12):
        size = g.Shape(x)
        padded = g.Pad(x, g.Concat([0], g.Mod(g.Sub([7], g.Mod(size, [7])), [7]), axis=0))
        windows = g.Softmax(g.Reshape(padded, [-1, 7]))
        x = g.Slice(g.Reshape(windows, [-1]), [0], size)
    assert not check(g, [x], g.sample(n=7), g.sample(n=23)).describe().needs_host


@pytest.mark.parametrize("mode", ["edge", "reflect", "wrap"])
def test_all_axes_are_padded_and_cropped_by_an_input(check, mode):
    g = Graph(19)
    x, pads = g.input(2, 3, "h", 8), g.input(8, dtype="int64")
    amounts = [[0, 0, 1, 2, 0, 0, 2, 1], [1, 0, -1, 2, 0, 1, 2, -3]]
    check(g, [g.Pad(x, pads, mode=mode)], *(g.sample(h=6) | {pads: np.array(each)} for each in amounts))


def test_a_size_of_one_expands_to_a_size_from_data(check):
    g = Graph()
    x, shape = g.input("n", 3), g.input(2, dtype="int64")
    check(g, [g.Expand(x, shape)], *(g.sample(n=n) | {shape: np.array([2, 3])} for n in (2, 1)))


def test_the_rank_fixes_the_length_of_a_vector_of_sizes(check):
    g = Graph()
    x, sizes = g.input(2, 1), g.input("k", dtype="int64")
    resized = g.Resize(x, None, g.Cast(sizes, to=1))
    padded = g.Pad(x, g.Concat(sizes, sizes, axis=0))
    outputs = [g.Expand(x, sizes), g.Tile(x, sizes), resized, padded]
    engine = check(g, outputs, g.sample(k=2) | {sizes: np.array([2, 3])})
    with pytest.raises(tenon.BadInputError, match=r"input 'x1' .* needs 2 entries"):
        engine.run(g.sample(k=1) | {sizes: np.array([2])})


def test_unpooling_to_an_odd_size_puts_each_maximum_back(check):
    g = Graph()
    x = g.input(2, 3, "h", "w")
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    y = g.MaxUnpool(*g.MaxPool(x, outputs=2, **window), g.Shape(x), **window)
    check(g, [y], g.sample(h=5, w=7), g.sample(h=4, w=4))


def test_random_graphs_match(device):
    results = list(random_graphs.check_all(range(300 if device == "cpu" else 30), device, workers=2))
    assert [(result.seed, result.failure) for result in results if result.failure] == []
    assert len(set().union(*(result.operators for result in results))) >= 100
