"""Quantises exported benchmark models with ONNX Runtime's tools, as a user of it would."""

import argparse
import logging
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from onnxruntime.quantization import (
    CalibrationDataReader,
    QuantFormat,
    QuantType,
    quant_pre_process,
    quantize_dynamic,
    quantize_static,
)

from engines import save_expected
from suite import INT8_SUITE, TRANSFORMERS, Arrays, Case, load_arrays

STATIC_SETTINGS = {
    "qdq_u8": {"quant_format": QuantFormat.QDQ, "activation_type": QuantType.QUInt8, "per_channel": True},
    "qdq_s8": {"quant_format": QuantFormat.QDQ, "activation_type": QuantType.QInt8, "per_channel": False},
    "qop": {"quant_format": QuantFormat.QOperator, "activation_type": QuantType.QUInt8, "per_channel": True},
}


class Mirrors(CalibrationDataReader):
    """Calibration samples: the model's inputs, reversed along each of their last two axes."""

    def __init__(self, inputs: Arrays) -> None:
        self._samples = ({name: np.flip(x, axis).copy() for name, x in inputs.items()} for axis in (-1, -2))

    def get_next(self) -> Arrays | None:
        return next(self._samples, None)


def write_model(case: Case, prepared: Path) -> None:
    if case.form == "dynamic":
        quantize_dynamic(prepared, case.model, op_types_to_quantize=["MatMul", "Gemm", "Gather"])
        return
    # Quantising everything includes the attention mask, whose range leaves no codes for the scores.
    only_products = case.architecture in TRANSFORMERS and case.form != "qdq_s8"
    quantize_static(
        prepared,
        case.model,
        Mirrors(load_arrays(case.inputs)),
        op_types_to_quantize=["MatMul", "Gemm", "Conv"] if only_products else None,
        **STATIC_SETTINGS[case.form],
    )


def quantize(case: Case) -> None:
    shutil.copyfile(case.original.inputs, case.inputs)
    with tempfile.TemporaryDirectory() as folder:
        prepared = Path(folder) / "prepared.onnx"
        quant_pre_process(case.original.model, prepared, skip_symbolic_shape=True)
        write_model(case, prepared)
    save_expected(case)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cache", type=Path, help="the folder that holds the float32 models")
    parser.add_argument("models", nargs="*", default=INT8_SUITE, help="each as NAME.FORM; default: the int8 suite")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    for name in args.models:
        print(f"quantising {name}", file=sys.stderr)
        quantize(Case(name, args.cache))


if __name__ == "__main__":
    main()
