import numpy as np
import pytest

from conftest import check, dump, error, make_model, node, optimized_ops, random


def einsum_model(equation, inputs, **options):
    return make_model(node("Einsum", list(inputs), equation=equation), inputs, **options)


@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("bqhd,bkhd->khbq", [(2, 4, 3, 5), (2, 6, 3, 5)]),
        ("abcd,dbe->eca", [(2, 3, 4, 5), (5, 3, 6)]),
        ("ij,jk,kl,l->i", [(2, 3), (3, 4), (4, 5), (5,)]),
        ("bi,oij,bj->bo", [(2, 3), (4, 3, 5), (2, 5)]),
        ("i,i,i", [(4,), (4,), (4,)]),
        ("bd,db->b", [(2, 3), (3, 2)]),
        ("ab,c->cb", [(2, 3), (4,)]),
        ("iji,jj->i", [(3, 4, 3), (4, 4)]),
        ("ii", [(3, 3)]),
        ("b A a", [(2, 3, 4)]),
        ("i...j,...j", [(2, 3, 1, 4), (5, 4)]),
        ("ij,jk", [(2, 1), (3, 4)]),
        (",i->i", [(), (3,)]),
        ("ij,jk->ik", [(2, 0), (0, 3)]),
    ],
)
def test_equations(equation, shapes, symbolic):
    inputs = {f"x{index}": random(*shape) for index, shape in enumerate(shapes)}
    declared = {name: (x.dtype, [f"{name}_{axis}" for axis in range(x.ndim)]) for name, x in inputs.items()}
    check(einsum_model(equation, declared if symbolic else inputs), inputs, np.einsum(equation, *inputs.values()))


@pytest.mark.parametrize("dtype", ["float16", "float64", "int8", "uint16", "int64"])
def test_dtypes(dtype):
    inputs = {"a": random(2, 3, 4, dtype=dtype), "b": random(4, 5, dtype=dtype)}
    expected = np.einsum("ijk,kl->li", *(x.astype(np.float64 if "float" in dtype else dtype) for x in inputs.values()))
    check(einsum_model("ijk,kl->li", inputs), inputs, expected.astype(dtype), rtol=1e-3)


def test_a_product_with_weights_is_packed():
    nodes = node("Einsum", "x w", equation="btd,dhk->bthk")
    model = make_model(nodes, {"x": (np.float32, ["B", "T", 8])}, weights={"w": random(8, 2, 4)})
    assert dump(model)["tensors"]["y"]["shape"] == ["B", "T", 2, 4]
    assert "PackedMatMul" in optimized_ops(model)


@pytest.mark.parametrize("equation", ["ij,jk->ii", "ij,jk->z", "ij", "ijk,jk", "i.j,jk", "......,jk", "ii,jk", "ij,ij"])
def test_bad_equations(equation):
    inputs = {"a": random(2, 3), "b": random(3, 4)}
    assert "Einsum" in error(einsum_model(equation, inputs), inputs)
