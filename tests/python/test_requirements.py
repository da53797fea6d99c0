"""What a model requires of the sizes of its inputs, and inputs that break an assumption of a rule."""

import itertools

import numpy as np
import pytest

from conftest import check, dump, error, ints, make_model, node, random, run
from test_explain import floats


def unet(depth, height="H", first_skip=0, **pool):
    """Halves the height `depth` times, and joins each level from `first_skip` on to the doubled one below it."""
    pool = pool or {"kernel_shape": [2]}
    nodes = [node("MaxPool", f"down{i}", f"down{i + 1}", strides=[2], **pool) for i in range(depth)]
    nodes.append(node("Relu", f"down{depth}", f"up{depth}"))
    for i in reversed(range(first_skip, depth)):
        nodes.append(node("Resize", [f"up{i + 1}", "", "scales"], f"wide{i}"))
        nodes.append(node("Concat", f"wide{i} down{i}", f"up{i}", axis=1, name=f"skip{i}"))
    return make_model(nodes, floats(down0=[1, 1, height]), weights={"scales": np.array([1, 1, 2], np.float32)})


def test_one_conflict_does_not_cause_more():
    [problem] = dump(unet(4, 100), status=3)["problems"]
    assert "'skip2'" in problem


def test_skip_connections_give_one_divisibility_requirement():
    report = dump(unet(5))
    assert report["requirements"] == ["H % 32 == 0", "H >= 32"]
    assert [report["tensors"][f"up{i}"]["shape"][2] for i in range(3)] == ["H", "H//2", "H//4"]
    assert "requires H % 32 == 0, but the inputs have H = 48" in error(unet(5), {"down0": random(1, 1, 48)})
    check(unet(5), {"down0": random(1, 1, 64)})


@pytest.mark.parametrize(("padded", "first_skip"), list(itertools.product([False, True], [0, 1, 2])))
def test_requirements_hold_for_just_the_sizes_that_fit(padded, first_skip):
    pool = {"kernel_shape": [3], "pads": [1, 1]} if padded else {}
    requirements = dump(unet(3, first_skip=first_skip, **pool))["requirements"]
    assert len(requirements) <= 2
    for height in range(1, 70):
        sizes = [height]
        for _ in range(3):
            sizes.append((sizes[-1] + padded) // 2)
        fits = sizes[3] > 0 and all(sizes[i] == 2 * sizes[i + 1] for i in range(first_skip, 3))
        assert all(eval(text, {"H": height}) for text in requirements) == fits, (height, requirements)


def test_merged_symbols_share_their_tightest_bound():
    nodes = [node("TopK", "a three", "v i"), node("TopK", "b five", "w j"), node("Concat", "a b", axis=0)]
    model = make_model(nodes, floats(a=[1, "S"], b=[1, "T"]), ["v", "w", "y"], {"three": ints(3), "five": ints(5)})
    report = dump(model)
    assert report["requirements"] == ["S >= 5", "T == S"]
    assert report["tensors"]["b"]["shape"] == [1, "S"]
    assert "(Concat) requires T == S" in error(model, {"a": random(1, 6), "b": random(1, 7)})


def test_an_optimised_graph_refuses_inputs_for_which_it_would_be_wrong():
    # The length of x[-K:] is taken to be at most K, but x[-0:] is all of x.
    nodes = [
        node("Shape", "k", "count"),
        node("Neg", "count", "start"),
        node("Slice", "x start end", "tail", name="last"),
        node("Shape", "tail"),
    ]
    model = make_model(nodes, floats(x=["S"], k=["K"]), weights={"end": ints(2**62)})
    check(model, {"x": random(5), "k": random(2)})
    check(model, {"x": random(0), "k": random(0)})
    inputs = {"x": random(5), "k": random(0)}
    assert run(model, inputs, "--no-optimize")["y"].tolist() == [5]
    message = error(model, inputs, status=4)
    assert "node 'last' (Slice)" in message and "--no-optimize" in message

    # Where no rewrite has used the length, there is nothing to refuse.
    check(make_model(nodes[:3], floats(x=["S"], k=["K"]), weights={"end": ints(2**62)}), inputs)


def test_an_empty_batch_runs_where_the_assumed_shape_is_the_exact_one():
    nodes = [
        node("Shape", "x", "batch", end=1),
        node("Mul", "batch two", "rows"),
        node("Concat", "rows three", "target", axis=0),
        node("Reshape", "x target", "flat"),
        node("Shape", "flat"),
    ]
    model = make_model(nodes, floats(x=["N", 6]), ["flat", "y"], {"two": ints(2), "three": ints(3)})
    assert check(model, {"x": random(0, 6)})["y"].tolist() == [0, 3]


def test_a_requirement_that_rests_on_a_broken_assumption_does_not_bind():
    # Unless M is 0 and so copies the 6, x has 6 == M*1 elements.
    nodes = [node("Shape", "m", "rows"), node("Concat", "rows one", "target", axis=0), node("Reshape", "x target")]
    model = make_model(nodes, floats(x=[6], m=["M"]), weights={"one": ints(1)})
    inputs = {"x": random(6), "m": random(0)}
    assert run(model, inputs, "--no-optimize")["y"].shape == (6, 1)
    message = error(model, inputs)
    assert "(Reshape) requires M == 6" in message and "--no-optimize" in message
