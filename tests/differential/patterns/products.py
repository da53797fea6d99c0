"""Products with constant weights, of floats and in quantised blocks, and what is fused into them."""

import ml_dtypes
import numpy as np

from differential.builder import Builder
from differential.graph import I8, U8
from differential.operators import Piece, batch_norm
from differential.patterns.arithmetic import activation


def rows(b: Builder, depth: int = 0) -> str:
    def fresh() -> list[int]:
        count = b.free(b.pick(1, 13, 29, 70) if b.is_large else b.pick(1, 2, 3, 7, 14))
        return [*b.pick([count], [b.batch(), count], [b.batch(), count], []), depth or b.width()]

    return b.input(fresh()) if depth else b.start([2, 3], fresh)


def epilogue(b: Builder, y: str, columns: int) -> str:
    for step in b.pick("", "b", "b", "ba", "br", "bra", "mb", "bm", "a", "rb", "ag", "vb", "vba", "h", "ab", "rm"):
        if step == "a":
            y = activation(b, y)
        elif step in "rg":
            y = (b.add if step == "r" else b.mul)(y, b.input(b.shape(y)))
        elif step == "v":
            y = b.op("Reshape", y, b.pick([-1, columns], [1, -1, columns]))
        elif step == "h":
            heads = [2, columns // 2] if columns % 2 == 0 else [1, columns]
            y = b.op("Add", b.op("Reshape", y, [-1, *heads]), b.weight(*heads))
        else:
            y = (b.mul if step == "m" else b.add)(y, b.weight(*b.pick([columns], [columns], [1, columns], [])))
    return y


def linear(b: Builder, x: str, depth: int, columns: int) -> str:
    if b.chance(0.2):
        return b.op("MatMul", x, b.op("Transpose", b.weight(columns, depth, depth=depth), perm=[1, 0]))
    return b.op("MatMul", x, b.weight(depth, columns, depth=depth))


def _dense(b: Builder) -> str:
    is_paired = b.is_large and b.chance()
    shape = b.shape(x := rows(b, b.pick(128, 131, 192) * is_paired))
    columns = b.pick(160, 177) if is_paired else b.width()
    if len(shape) != 2 or b.chance():
        return epilogue(b, linear(b, x, shape[-1], columns), columns)
    flip_a, flip_b = int(b.chance(0.15)), b.pick(0, 1)
    weights = b.weight(*[shape[1 - flip_a], columns][:: -1 if flip_b else 1], depth=shape[1])
    bias = [b.operand(b.broadcast_shape([shape[flip_a], columns]))] if b.chance(0.8) else []
    factors = {"alpha": b.pick(None, 0.5), "beta": b.pick(None, None, 2.0)}
    y = b.op("Gemm", x, weights, *bias, transA=flip_a, transB=flip_b, **factors)
    if b.chance(0.3):
        y = batch_norm(b, y, columns, None)
    return epilogue(b, y, columns)


def _one_token(b: Builder) -> str:
    """A block of which only one position is read."""
    shape = [b.batch(), b.free(b.pick(2, 3, 8)), b.width()]
    x = b.input(shape)
    y = b.add(x, activation(b, linear(b, x, shape[2], shape[2])))
    if b.chance():
        y = b.op("LayerNormalization", y, b.weight(shape[2]), b.weight(shape[2]), axis=-1)
    if b.chance(0.3):
        y = b.add(y, b.operand(b.broadcast_shape(shape)))
    if b.chance():
        return b.op("Gather", y, np.array(b.pick(0, -1)), axis=1)
    return b.op("Slice", y, *b.pick(([0], [1]), ([-1], [2**31]), ([1], [3])), [b.pick(1, 1, 0)])


def _scales(b: Builder, *shape: int) -> str:
    return b.constant(np.asarray(b.numbers.uniform(0.002, 0.05, shape)).astype(b.dtype))


def _dequantized_matrix(b: Builder, shape: list[int], depth_axis: int) -> str:
    dtype = b.pick(I8, U8, np.dtype(ml_dtypes.int4), np.dtype(ml_dtypes.uint4))
    block, axis = b.pick(0, 0, 16, 32, 8), b.pick(depth_axis, 1 - depth_axis)
    if block:
        axis = b.pick(axis, depth_axis)
        parameters = [-(-size // block) if index == axis else size for index, size in enumerate(shape)]
    else:
        parameters = b.pick([], [shape[axis]])
    zero = [b.weight(*parameters, dtype=dtype)] if b.chance() else []
    codes = b.weight(*shape, dtype=dtype)
    return b.op("DequantizeLinear", codes, _scales(b, *parameters), *zero, axis=axis, block_size=block)


def _block_weights(b: Builder) -> str:
    depth, columns = b.pick(16, 32, 40, 64, 96, 128), b.pick(3, 16, 33, 72, 136)
    x = rows(b, depth)
    if b.chance(0.3):
        weights = b.op("Transpose", _dequantized_matrix(b, [columns, depth], 1), perm=[1, 0])
        return epilogue(b, b.op("MatMul", x, weights), columns)
    if b.chance():
        return epilogue(b, b.op("MatMul", x, _dequantized_matrix(b, [depth, columns], 0)), columns)
    bits, block = b.pick(4, 4, 8, 2), b.pick(16, 32, 64)
    blocks = -(-depth // block)
    operands = [b.weight(columns, blocks, block * bits // 8, dtype=U8), _scales(b, columns, blocks)]
    if b.chance():
        operands.append(b.weight(columns, -(-blocks * bits // 8), dtype=U8))
    y = b.op("com.microsoft.MatMulNBits", x, *operands, K=depth, N=columns, bits=bits, block_size=block)
    return epilogue(b, y, columns)


def _embedding(b: Builder) -> str:
    shape, axis = [b.pick(5, 32), b.pick(7, 32, 48)], b.pick(0, 0, 0, 1)
    indices = b.given(np.asarray(b.numbers.integers(-shape[axis], shape[axis], b.pick([], [3], [2, 4], [0]))))
    return b.op("Gather", _dequantized_matrix(b, shape, 1), indices, axis=axis)


PATTERNS: list[Piece] = [_dense, _dense, _one_token, _block_weights, _block_weights, _embedding]
