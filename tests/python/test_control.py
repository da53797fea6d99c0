"""If, Loop, Scan, sequences and optionals."""

import numpy as np
import onnx.parser
import pytest

from conftest import check, dump, error, optimized_ops, random, run


def parse(text, opset=21):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}, "local" : 1]>\n{text}')


def shapes(model, *names):
    tensors = dump(model)["tensors"]
    return [tensors[name]["shape"] for name in names]


BRANCHES = """g (bool c, float[N,3] x) => (float[?,?] y) {
  r = Relu(x)
  y = If(c) <then_branch = t () => (float[?,?] a) { a = Concat<axis=1>(x, r) },
             else_branch = e () => (float[?,?] b) { b = Neg(r) }>
}"""


@pytest.mark.parametrize("condition", [True, False])
def test_if_captures(condition):
    check(parse(BRANCHES), {"c": np.array(condition), "x": random(2, 3)})


def test_if_keeps_what_its_branches_share():
    assert shapes(parse(BRANCHES), "y") == [["N", "if_1"]]


def test_known_conditions_are_inlined_at_any_depth():
    model = parse("""g (float[N,3] x) => (float[?,?] y) <int64 two = {2}, int64[1] five = {5}> {
      s = Shape(x)  rank = Size(s)  c = Equal(rank, two)
      y = If(c) <else_branch = e () => (float[?] b) { b = Transpose<perm=[2,1,0]>(x) },
                 then_branch = t () => (float[?,?] a) {
        d = Not(c)
        a = If(d) <then_branch = tt () => (float[?,?] p) { p = Neg(x) },
                   else_branch = te () => (float[?,?] q) { q = Concat<axis=0>(x, x) }>
      }>
    }""")
    x = random(2, 3)
    check(model, {"x": x}, np.concatenate([x, x]))
    assert shapes(model, "y") == [["2*N", 3]]
    assert optimized_ops(model) == ["Concat"]


def test_a_branch_that_cannot_run_fails_only_if_taken():
    model = parse("""g (bool c, float[2,3] x) => (float[?,?] y) {
      y = If(c) <then_branch = t () => (float[?,?] a) { a = MatMul(x, x) },
                 else_branch = e () => (float[?,?] b) { b = Neg(x) }>
    }""")
    x = random(2, 3)
    check(model, {"c": np.array(False), "x": x}, -x)
    assert "MatMul" in error(model, {"c": np.array(True), "x": x})


def test_a_branch_hands_on_its_assumptions():
    """A 0 in Reshape's shape copies a size, so the shape is [M,-1] only while M is not 0."""
    model = parse("""g (bool c, float[6] x, float[M] m) => (float[?,?] y) <int64[1] r = {-1}> {
      y = If(c) <then_branch = t () => (float[?,?] a) { s = Shape(m)  to = Concat<axis=0>(s, r)  a = Reshape(x, to) },
                 else_branch = e () => (float[?,?] b) { s = Shape(m)  to = Concat<axis=0>(s, r)  b = Reshape(x, to) }>
    }""")
    for size in (0, 2):
        check(model, {"c": np.array(True), "x": random(6), "m": random(size)})


COUNTED = """g (float[N,3] x, float[T] t) => (float[?,?] y, float[?,?,?] all, int64[?] trips, float[?,?] grown)
    <bool yes = {1}> {
  n = Size(t)
  y, grown, all, trips = Loop(n, yes, x, x) <body = b (int64 i, bool c, float[?,?] v, float[?,?] g)
      => (bool c2, float[?,?] v2, float[?,?] g2, float[?,?] item, int64 trip) {
    c2 = Identity(c)  v2 = Add(v, x)  g2 = Concat<axis=1>(g, v)  item = Identity(v)  trip = Identity(i)
  }>
}"""


@pytest.mark.parametrize("trips", [0, 1, 5])
def test_loop(trips):
    x = random(2, 3)
    steps = [x * np.float32(trip + 1) for trip in range(trips + 1)]
    expected = [steps[-1], np.stack(steps)[:-1], np.arange(trips), np.concatenate([x, *steps[:-1]], 1)]
    check(parse(COUNTED), {"x": x, "t": random(trips)}, expected)


def test_loop_shapes():
    y, stacked, trips, grown = shapes(parse(COUNTED), "y", "all", "trips", "grown")
    assert (y, stacked, trips, grown[0]) == (["N", 3], ["T", "N", 3], ["T"], "N")


@pytest.mark.parametrize("limit", ["n", '""'])
@pytest.mark.parametrize("start", [True, False])
def test_loop_stops_on_its_condition(limit, start):
    model = parse(f"""g (int64 n, bool go, float x) => (float y, float[?] all) <float end = {{1000}}> {{
      y, all = Loop({limit}, go, x) <body = b (int64 i, bool c, float v) => (bool c2, float v2, float item) {{
        v2 = Add(v, v)  c2 = Less(v2, end)  item = Neg(v)
      }}>
    }}""")
    check(model, {"n": np.array(2**62), "go": np.array(start), "x": np.array(1, np.float32)})


def test_loop_swaps_values_and_takes_lists_of_one():
    model = parse("""g (int64[1] n, bool[1] go, float[2] a, float[3] b) => (float[?] p, float[?] q, int64[?,?] all) {
      p, q, all = Loop(n, go, a, b) <body = f (int64[1] i, bool[1] c, float[?] u, float[?] v)
          => (bool[1] c2, float[?] u2, float[?] v2, int64[1] j) {
        c2 = Identity(c)  u2 = Identity(v)  v2 = Identity(u)  j = Identity(i)
      }>
    }""")
    inputs = {"n": np.array([3]), "go": np.array([True]), "a": random(2), "b": random(3)}
    check(model, inputs, [inputs["b"], inputs["a"], np.arange(3)[:, None]])


def test_a_scan_output_must_keep_its_shape():
    model = parse("""g (int64 n) => (int64[?,?] all) <int64 zero = {0}, int64 one = {1}> {
      all = Loop(n, "") <body = b (int64 i, bool c) => (bool c2, int64[?] r) {
        c2 = Identity(c)  r = Range(zero, i, one)
      }>
    }""")
    assert "changes from int64[0] to int64[1]" in error(model, {"n": np.array(3)})


def test_deeply_nested_loops_are_analysed_quickly():
    """Each level widens its carried value, and the innermost sees them all."""
    depth = 24
    body = f"out{depth} = Concat<axis=0>({', '.join(f'v{level}' for level in range(depth + 1))})"
    for level in range(depth, 0, -1):
        body = f"""out{level - 1} = Loop(n, "", x) <body = b (int64 i{level}, bool c{level}, float[?] v{level})
            => (bool c{level}, float[?] out{level}) {{ {body} }}>"""
    model = parse(f"g (int64 n, float[1] x) => (float[?] out0) {{ v0 = Identity(x)  {body} }}")
    x = random(1)
    check(model, {"n": np.array(1), "x": x}, np.tile(x, depth + 1))


def scan_model(attributes):
    return parse(f"""g (float[?,?] s, float[A,B,C] x) => (float[?,?] y, float[?,?,?] all) {{
      y, all = Scan(s, x) <num_scan_inputs = 1, {attributes}, body = b (float[?,?] v, float[?,?] e)
          => (float[?,?] v2, float[?,?] item) {{ v2 = Add(v, e)  item = Neg(v2) }}>
    }}""")


@pytest.mark.parametrize(
    ("axis", "out_axis", "backwards", "out_backwards"), [(0, 0, 0, 1), (1, 2, 1, 0), (-1, -2, 1, 1), (2, 0, 0, 0)]
)
@pytest.mark.parametrize("shape", [(2, 3, 4), (1, 3, 1), (0, 0, 0)])
def test_scan(shape, axis, out_axis, backwards, out_backwards):
    model = scan_model(
        f"scan_input_axes = [{axis}], scan_output_axes = [{out_axis}], "
        f"scan_input_directions = [{backwards}], scan_output_directions = [{out_backwards}]"
    )
    x = random(*shape)
    steps = np.moveaxis(x, axis, 0)[:: -1 if backwards else 1]
    start = random(*steps.shape[1:])
    sums = start + steps.cumsum(0)
    check(
        model,
        {"s": start, "x": x},
        [start + steps.sum(0), np.moveaxis(-sums[:: -1 if out_backwards else 1], 0, out_axis)],
    )


def test_scan_of_opset_8():
    model = parse(
        """g (int64[B] lengths, float[B,2] s, float[B,T,2] x) => (float[?,?] y, float[?,?,?] all) {
          y, all = Scan(lengths, s, x) <num_scan_inputs = 1, directions = [1], body = b (float[2] v, float[2] e)
              => (float[2] v2, float[2] item) { v2 = Add(v, e)  item = Neg(v2) }>
        }""",
        opset=8,
    )
    inputs = {"lengths": np.array([2, 4, 1]), "s": random(3, 2), "x": random(3, 4, 2)}
    check(model, inputs)
    assert shapes(model, "y", "all") == [["B", 2], ["B", "T", 2]]
    assert "a length is 5" in error(model, inputs | {"lengths": np.array([2, 5, 1])})


def test_appending_in_a_loop():
    model = parse("""g (float[T] t, float[2] x) => (float[?,?] y) {
      n = Size(t)  empty = SequenceEmpty()
      all = Loop(n, "", empty) <body = b (int64 i, bool c, seq(float[2]) s) => (bool c, seq(float[2]) s2) {
        f = Cast<to=1>(i)  item = Add(x, f)  s2 = SequenceInsert(s, item)
      }>
      y = ConcatFromSequence<axis=-1, new_axis=1>(all)
    }""")
    x = random(2)
    check(model, {"t": random(100_000), "x": x}, x[:, None] + np.arange(100_000, dtype=np.float32))
    assert shapes(model, "y")[0][0] == 2
    assert "the sequence is empty" in error(model, {"t": random(0), "x": x})


def test_sequences_with_a_common_start_stay_apart():
    model = parse("""g (float[1] a, float[2] b, float[3] c) => (float[?] p, float[?] q, float[?] r, float[?] first)
        <int64 zero = {0}, int64 back = {-1}> {
      one = SequenceConstruct(a)  two = SequenceInsert(one, a)
      with_b = SequenceInsert(two, b)  with_c = SequenceInsert(two, c)
      middle = SequenceInsert(with_b, c, back)  erased = SequenceErase(middle, zero)
      p = ConcatFromSequence<axis=0>(with_b)  q = ConcatFromSequence<axis=0>(with_c)
      r = ConcatFromSequence<axis=0>(erased)
      item = SequenceAt(with_c, back)  first = Add(item, c)
    }""")
    check(model, {"a": random(1), "b": random(2), "c": random(3)})


@pytest.mark.parametrize("op", ["SequenceAt(s, i)", "SequenceErase(s, i)", "SequenceInsert(s, x, i)"])
@pytest.mark.parametrize("position", [-3, 3])
def test_positions_are_checked(op, position):
    model = parse(f"g (float[1] x, int64 i) => (float[?] y) {{ s = SequenceConstruct(x, x)  y = {op} }}")
    assert "out of range for a sequence of 2" in error(model, {"x": random(1), "i": np.array(position)})


@pytest.mark.parametrize(("split", "sizes"), [(2, [2, 2, 1]), (9, [5]), ([1, 0, 4], [1, 0, 4])])
def test_split_to_sequence(split, sizes):
    model = parse("g (float[2,5] x, int64[] split) => (seq(float[2,?]) y) { y = SplitToSequence<axis=-1>(x, split) }")
    x = random(2, 5)
    parts = np.split(x, np.cumsum(sizes)[:-1], 1)
    check(model, {"x": x, "split": np.array(split)}, {f"y/{index}": part for index, part in enumerate(parts)})
    for bad in (0, [2, 2], [6, -1]):
        assert "SplitToSequence" in error(model, {"x": x, "split": np.array(bad)})


def test_sizes_pass_through_sequences():
    model = parse("""g (float[N,M] x) => (float[?,?] y) {
      rows = SplitToSequence<keepdims=0>(x)
      doubled = SequenceMap(rows) <body = b (float[?] row) => (float[?] out) { out = Concat<axis=0>(row, row) }>
      y = ConcatFromSequence<axis=1, new_axis=1>(doubled)
    }""")
    check(model, {"x": random(3, 2)})
    assert shapes(model, "y") == [["2*M", "N"]]


def test_optionals():
    model = parse("""g (bool c, float[2] x) => (bool has, float[2] y) {
      o = If(c) <then_branch = t () => (optional(float[2]) a) { a = Optional(x) },
                 else_branch = e () => (optional(float[2]) b) { b = Optional<type = float[2]>() }>
      has = OptionalHasElement(o)  y = OptionalGetElement(o)
    }""")
    x = random(2)
    check(model, {"c": np.array(True), "x": x}, [np.array(True), x])
    assert not run(model, {"c": np.array(False), "x": x}, "--output", "has")["has"]
    assert "the optional is empty" in error(model, {"c": np.array(False), "x": x})


def test_functions_with_control_flow():
    """The attribute reaches through a Loop and an If; it has a default, and the function an overload."""
    model = parse("""g (float[N] x) => (float[?] p, float[?] q, float[?] r) {
      p = local.Repeat<slope = 0.5>(x)  q = local.Repeat(x)  r = local.Repeat:other(x)
    }
    <domain: "local", opset_import: ["" : 21]>
    Repeat <slope: float = 0.25> (x) => (y) {
      n = Constant<value_int = 3>()  one = Constant<value_int = 1>()
      y = Loop(n, "", x) <body = b (int64 i, bool c, float[?] v) => (bool c, float[?] v2) {
        skip = Equal(i, one)
        v2 = If(skip) <then_branch = t () => (float[?] a) { a = Identity(v) },
                       else_branch = e () => (float[?] b) { b = LeakyRelu<alpha: float = @slope>(v) }>
      }>
    }
    <domain: "local", overload: "other", opset_import: ["" : 21]>
    Repeat (x) => (y) { y = Neg(x) }""")
    x = np.array([-16, 2], np.float32)
    check(model, {"x": x}, [np.array(y, np.float32) for y in ([-4, 2], [-1, 2], [16, -2])])
    assert shapes(model, "p") == [["N"]]


def test_tile_before_opset_6():
    model = parse("g (float[2,3] x, float tiles, float axis) => (float[?,?] y) { y = Tile(x, tiles, axis) }", opset=1)
    x = random(2, 3)
    check(model, {"x": x, "tiles": np.array(2, np.float32), "axis": np.array(1, np.float32)}, np.tile(x, (1, 2)))


def test_a_body_can_break_a_loop_that_has_no_condition_input():
    model = parse("""g (float x) => (float y, float[?] all) <float end = {1000}, int64 n = {9223372036854775807}> {
      y, all = Loop(n, "", x) <body = b (int64 i, bool c, float v) => (bool c2, float v2, float item) {
        v2 = Add(v, v)  c2 = Less(v2, end)  item = Neg(v)
      }>
    }""")
    assert check(model, {"x": np.array(1, np.float32)})["y"] == 1024


def test_a_branch_with_symbols_of_its_own_in_a_graph_with_assumptions():
    model = parse("""g (bool c, float[N] x, float[M] m) => (float[?,?] y, int64[?,?] z) <int64[1] r = {-1}> {
      s = Shape(m)  to = Concat<axis=0>(s, r)  y = Reshape(x, to)
      z = If(c) <else_branch = e () => (int64[?,?] b) { b = NonZero(m) }, then_branch = t () => (int64[?,?] a) {
        p = NonZero(x)  q = NonZero(p)  u = NonZero(q)  v = NonZero(u)  w = NonZero(v)
        size = Shape(w)  a = ConstantOfShape<value = int64[1] {1}>(size)
      }>
    }""")
    check(model, {"c": np.array(True), "x": random(6), "m": random(2)})
