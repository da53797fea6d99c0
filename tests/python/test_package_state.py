"""Outputs bound to inputs, and caches that grow in place. The oracle is ONNX Runtime, with its outputs fed back."""

import numpy as np
import onnxruntime
import pytest
from onnx import helper

import tinfer
from conftest import ROOT, assert_close, make_model, node, optimized_ops, random

HEADS, KEY_HEADS, FEATURES = 6, 2, 20
BINDINGS = {"present_key": "past_key", "present_value": "past_value"}
OUTPUTS = ["y", *BINDINGS]
INPUTS = {
    "q": (np.float32, ["B", HEADS, "S", FEATURES]),
    **dict.fromkeys(["k", "v"], (np.float32, ["B", KEY_HEADS, "S", FEATURES])),
    **dict.fromkeys(BINDINGS.values(), (np.float32, ["B", KEY_HEADS, "P", FEATURES])),
}
WEIGHTS = {"two": [2], "repeats": [1, 1, HEADS // KEY_HEADS, 1, 1], "merged": [0, HEADS, -1, FEATURES]}


def spelled_out(suffix=""):
    """Concat, repeat_kv and attention as exporters write them."""
    nodes = []
    for kind in ("key", "value"):
        nodes += [
            node("Concat", [f"past_{kind}", kind[0]], f"present_{kind}{suffix}", axis=-2),
            node("Unsqueeze", f"present_{kind}{suffix} two", f"{kind}5"),
            node("Expand", f"{kind}5 repeats", f"{kind}_repeated"),
            node("Reshape", f"{kind}_repeated merged", f"{kind}s"),
        ]
    return [
        *nodes,
        node("Transpose", "keys", "columns", perm=[0, 1, 3, 2]),
        node("MatMul", "q columns", "scores"),
        node("Softmax", "scores", "weights", axis=-1),
        node("MatMul", "weights values", f"y{suffix}"),
    ]


def standard(suffix=""):
    outputs = [name + suffix for name in OUTPUTS]
    return [node("Attention", ["q", "k", "v", "", "past_key", "past_value"], outputs, is_causal=1)]


def branch(nodes, suffix):
    outputs = [helper.make_tensor_value_info(name + suffix, 1, None) for name in OUTPUTS]
    return helper.make_graph(nodes, suffix, [], outputs)


def merged():
    first = [node("Attention", "q k v", "y1"), node("Identity", "k", "present_key1")]
    first += [node("Identity", "v", "present_value1")]
    return [node("If", "use_cache", OUTPUTS, then_branch=branch(spelled_out("2"), "2"), else_branch=branch(first, "1"))]


def also_read_plainly():
    """A cache that comes out of a branch, and meets an operator that knows nothing of caches."""
    (choice,) = merged()
    choice.output[0] = "attended"
    return [choice, node("ReduceMax", "present_key", "top", keepdims=0), node("Add", "attended top", "y")]


def decoder(form):
    flag = {"use_cache": (np.bool_, [1])} if form in (merged, also_read_plainly) else {}
    weights = WEIGHTS if form is not standard else {}
    return make_model(form(), INPUTS | flag, OUTPUTS, weights, opset=23)


def tokens(count, batch=2):
    return {
        name: random(batch, heads, count, FEATURES)
        for name, heads in {"q": HEADS, "k": KEY_HEADS, "v": KEY_HEADS}.items()
    }


def stateful(model, bindings=None, **options):
    return tinfer.StatefulSession(tinfer.InferenceSession(model, **options), bindings)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("form", [spelled_out, standard, merged, also_read_plainly])
def test_a_cache_gives_what_feeding_back_gives(form, threads):
    model = decoder(form)
    ours, plain = stateful(model, threads=threads), tinfer.InferenceSession(model, threads=1)
    peer = onnxruntime.InferenceSession(model.SerializeToString())
    assert ours.bindings == BINDINGS
    past = plain_past = dict.fromkeys(BINDINGS.values(), random(2, KEY_HEADS, 0, FEATURES))
    for step, count in enumerate([5, *[1] * 30, 3, 40, *[1] * 10, 300, 1, 1]):
        feed = tokens(count) | ({"use_cache": np.array([step > 0])} if len(model.graph.input) > len(INPUTS) else {})
        expected, *present = peer.run(OUTPUTS, feed | past)
        past = dict(zip(past, present, strict=True))
        fed_back, *present = plain.run(OUTPUTS, feed | plain_past)
        plain_past = dict(zip(past, present, strict=True))
        (y,) = ours.run(None, feed)
        assert_close(y, expected)
        np.testing.assert_array_equal(y, fed_back)
    for name, array in past.items():
        np.testing.assert_array_equal(ours.get_state(name), array)


def half_decoder(form):
    """Its keys and values are computed, so the cache must round them."""
    inputs = {f"{name}0" if name in "qkv" else name: (np.float16, shape) for name, (_, shape) in INPUTS.items()}
    nodes = [*(node("Tanh", f"{name}0", name) for name in "qkv"), *form()]
    return make_model(nodes, inputs, OUTPUTS, WEIGHTS if form is spelled_out else {}, opset=23)


def half_tokens(count):
    return {f"{name}0": array.astype(np.float16) for name, array in tokens(count).items()}


@pytest.mark.parametrize("form", [spelled_out, standard])
@pytest.mark.parametrize("bound", [2, 1])
def test_a_half_cache_gives_what_feeding_back_gives(form, bound):
    model = half_decoder(form)
    ours, plain = stateful(model, dict(list(BINDINGS.items())[:bound])), tinfer.InferenceSession(model)
    past = dict.fromkeys(BINDINGS.values(), np.zeros((2, KEY_HEADS, 0, FEATURES), np.float16))
    for count in [5, *[1] * 30, 100, 1, 1]:
        feed = half_tokens(count)
        results = ours.run(None, feed | dict(list(past.items())[bound:]))
        y, *present = plain.run(OUTPUTS, feed | past)
        past = dict(zip(past, present, strict=True))
        for result, expected in zip(results, [y, *present[bound:]], strict=True):
            np.testing.assert_array_equal(result, expected, strict=True)
        np.testing.assert_array_equal(ours.get_state("past_key"), past["past_key"], strict=True)


def test_repeated_heads_are_read_from_the_cache():
    assert optimized_ops(decoder(spelled_out)).count("FusedAttention") == 1
    assert "Expand" not in optimized_ops(decoder(spelled_out))


def assert_grows_in_place(model, features, feed_after):
    """The limit has room for one cache with its spare half, and not for a second."""
    length = 4000
    options = tinfer.SessionOptions()
    options.memory_limit = int(2 * 2 * KEY_HEADS * length * features * 4 * 1.9)
    session = stateful(model, sess_options=options, threads=1)
    for name in BINDINGS.values():
        session.set_state(name, random(2, KEY_HEADS, length, features))
    for past in range(length, length + 5):
        session.run(None, feed_after(past))
        assert session.memory_held() > options.memory_limit * 0.75
    assert session.get_state("past_key").shape[2] == length + 5


@pytest.mark.parametrize("form", [spelled_out, standard, merged])
def test_the_past_is_not_copied(form):
    flag = {"use_cache": np.array([True])} if form is merged else {}
    assert_grows_in_place(decoder(form), FEATURES, lambda _: tokens(1) | flag)


@pytest.mark.parametrize("form", [spelled_out, standard])
def test_a_half_past_is_not_copied(form):
    """A copy would need more memory than the float32 twin does."""
    half, twin = stateful(half_decoder(form), threads=1), stateful(decoder(form), threads=1)
    for count in [*[20] * 200, 1, 1]:
        half.run(None, half_tokens(count))
        twin.run(None, tokens(count))
    assert half.memory_held() < twin.memory_held() * 1.1


def group_query():
    inputs = {name: (np.float32, ["B", "S", shape[1] * 16]) for name, (_, shape) in list(INPUTS.items())[:3]}
    inputs |= dict.fromkeys(BINDINGS.values(), (np.float32, ["B", KEY_HEADS, "P", 16]))
    inputs |= {"last": (np.int32, ["B"]), "mask": (np.int64, ["B", "T"]), "index": (np.int64, [])}
    heads = {"num_heads": HEADS, "kv_num_heads": KEY_HEADS}
    nodes = [
        node("Shape", "mask", "length", start=1),
        node("Cast", "length", "total", to=6),
        node("GroupQueryAttention", "q k v past_key past_value last total", OUTPUTS, domain="com.microsoft", **heads),
        node("Gather", "y index", "chosen"),
    ]
    return make_model(nodes, inputs, ["chosen", *BINDINGS])


def group_query_tokens(count, total):
    feed = {"q": random(2, count, HEADS * 16), **{name: random(2, count, KEY_HEADS * 16) for name in "kv"}}
    return feed | {"last": np.int32([total - 1] * 2), "mask": np.ones((2, total), np.int64), "index": np.array(1)}


def test_group_query_attention_does_not_copy_the_past():
    assert_grows_in_place(group_query(), 16, lambda past: group_query_tokens(1, past + 1))


@pytest.mark.parametrize("shorter_by", [0, 2])
def test_group_query_attention_keeps_a_cache_with_or_without_padding(shorter_by):
    model = group_query()
    ours, peer = stateful(model), onnxruntime.InferenceSession(model.SerializeToString())
    past = dict.fromkeys(BINDINGS.values(), random(2, KEY_HEADS, 0, 16))
    for total, count in [(5, 5), *((total, 1) for total in range(6, 40))]:
        feed = group_query_tokens(count, total)
        feed["last"][1] -= shorter_by
        if count == 1:  # A run that writes over the past, and then fails.
            with pytest.raises(tinfer.InvalidError, match="Gather"):
                ours.run(None, feed | {"last": np.int32([1, 1]), "index": np.array(9)})
        feed["index"] = np.array(int(count == 1))
        expected, *present = peer.run(None, feed | past)
        past = dict(zip(past, present, strict=True))
        assert_close(ours.run(None, feed)[0], expected)


def test_multi_head_attention_does_not_copy_the_past():
    inputs = dict.fromkeys("qkv", (np.float32, ["B", "S", KEY_HEADS * FEATURES]))
    inputs |= {name: INPUTS[name] for name in BINDINGS.values()}
    operands = [*"qkv", "", "", "", *BINDINGS.values()]
    model = make_model(
        node("MultiHeadAttention", operands, OUTPUTS, domain="com.microsoft", num_heads=KEY_HEADS), inputs
    )
    assert_grows_in_place(model, FEATURES, lambda _: {name: random(2, 1, KEY_HEADS * FEATURES) for name in "qkv"})


def test_a_present_that_is_not_bound_is_an_ordinary_output():
    session = stateful(decoder(standard), {"present_key": "past_key"})
    values = random(2, KEY_HEADS, 0, FEATURES)
    for _ in range(3):
        feed = tokens(2)
        _, present = session.run(None, feed | {"past_value": values})
        values = np.concatenate([values, feed["v"]], 2)
        np.testing.assert_array_equal(present, values)


def test_a_failed_or_cancelled_run_leaves_the_state():
    nodes = [*standard("0"), node("Gather", "y0 index", "y")]
    model = make_model(nodes, INPUTS | {"index": (np.int64, [])}, ["y", "present_key0", "present_value0"], opset=23)
    bindings = {f"{output}0": name for output, name in BINDINGS.items()}
    session, undisturbed = stateful(model, bindings), stateful(model, bindings)
    cancelled = tinfer.RunOptions()
    cancelled.terminate = True
    for count in (3, 1, 50):
        with pytest.raises(tinfer.InvalidError, match="Gather"):
            session.run(None, tokens(count) | {"index": np.array(9)})
        feed = tokens(1) | {"index": np.array(0)}
        with pytest.raises(tinfer.CancelledError):
            session.run(None, feed, cancelled)
        np.testing.assert_array_equal(session.run(None, feed)[0], undisturbed.run(None, feed)[0])


def test_reset_starts_a_sequence_of_any_batch():
    session = stateful(decoder(standard))
    session.run(None, tokens(4))
    session.reset_state()
    assert session.get_state("past_key") is None
    feed = tokens(3, batch=5)
    session.run(None, feed)
    np.testing.assert_array_equal(session.get_state("past_key"), feed["k"])


def test_state_of_a_fixed_size_starts_as_zeros_or_as_given():
    nodes = [node("Add", "state x", "stateN"), node("Neg", "stateN", "y")]
    session = stateful(make_model(nodes, dict.fromkeys(["x", "state"], (np.float32, ["N", 3])), ["y", "stateN"]))
    x, given = random(2, 3), random(2, 3)
    assert_close([session.run(None, {"x": x})[0] for _ in range(3)][-1], -3 * x)
    session.set_state("state", given)
    expected = -(given + x)
    given[:] = 0
    session.get_state("state")[:] = 0
    assert_close(session.run(None, {"x": x})[0], expected)


def test_state_with_a_batch_of_its_own_name_starts_with_that_of_the_input():
    inputs = {"x": (np.float32, ["N", 3]), "state": (np.float32, [2, "M", 3])}
    nodes = [node("Add", "state x", "stateN"), node("Shape", "state", "y")]
    assert stateful(make_model(nodes, inputs, ["y", "stateN"])).run(None, {"x": random(4, 3)})[0].tolist() == [2, 4, 3]


def test_state_does_not_share_memory_with_inputs_or_outputs():
    nodes = [node("Identity", "x", "new_state"), node("Identity", "state", "y")]
    session = stateful(make_model(nodes, dict.fromkeys(["x", "state"], (np.float32, [3])), ["y", "new_state"]))
    x = np.zeros(3, np.float32)
    for step in range(1, 4):
        x[:] = step
        assert session.run(None, {"x": x})[0].tolist() == [step - 1] * 3


def test_an_empty_present_keeps_the_cache_of_an_encoder():
    past, present = "past_key_values.0.encoder.key", "present.0.encoder.key"
    inputs = {"x": (np.float32, [1, 2, "S", 4]), past: (np.float32, [1, 2, "E", 4])}
    session = stateful(make_model([node("Relu", "x", present), node("Neg", past, "y")], inputs, ["y", present]))
    x = random(1, 2, 5, 4)
    assert session.run(None, {"x": x})[0].shape == (1, 2, 0, 4)
    for _ in range(2):
        assert_close(session.run(None, {"x": x[:, :, :0]})[0], -x.clip(0))


@pytest.mark.parametrize(
    ("bindings", "message"),
    [
        ({"absent": "past_key"}, "no output named 'absent'"),
        ({"y": "absent"}, "no input named 'absent'"),
        ({"y": "past_key", "present_key": "past_key"}, "bound twice"),
        ({"y": "use_cache"}, "cannot be bound"),
    ],
)
def test_wrong_bindings_are_refused(bindings, message):
    with pytest.raises(tinfer.UsageError, match=message):
        stateful(decoder(merged), bindings)


def test_wrong_state_is_refused():
    with pytest.raises(tinfer.UsageError, match="give the bindings"):
        stateful(ROOT / "models/fashion_mnist.onnx")
    session = stateful(decoder(standard))
    with pytest.raises(tinfer.UsageError, match="no state named 'q'"):
        session.get_state("q")
    with pytest.raises(tinfer.InvalidError, match="state 'past_key': expected"):
        session.set_state("past_key", random(3))
    with pytest.raises(tinfer.InvalidError, match="no input named 'past_key'"):
        session.run(None, tokens(1) | {"past_key": random(2, KEY_HEADS, 0, FEATURES)})
