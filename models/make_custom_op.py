"""Writes custom_op.onnx, which has an operator that only examples/custom_op.cpp implements."""

from pathlib import Path

import onnx
import onnx.parser

MODEL = """
<ir_version: 10, opset_import: ["": 21, "com.example": 1]>
custom_op (float[N, 2] x) => (float[?, ?] y) {
    repeated = com.example.RepeatRows<times = 3>(x)
    y = Relu(repeated)
}
"""

onnx.save(onnx.parser.parse_model(MODEL), Path(__file__).with_name("custom_op.onnx"))
