"""ONNX Runtime's `OrtValue` and `IOBinding`, over NumPy arrays. They save nothing here, since `run` copies nothing."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tinfer import _core
from tinfer._errors import InvalidError, UnsupportedError


def _expect_cpu(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise UnsupportedError(f"the device {device_type!r} is not supported: expected 'cpu'")


class OrtValue:
    def __init__(self, array: NDArray[Any]) -> None:
        self._array = array

    @staticmethod
    def ortvalue_from_numpy(numpy_obj: NDArray[Any], device_type: str = "cpu", device_id: int = 0) -> "OrtValue":
        _expect_cpu(device_type)
        return OrtValue(numpy_obj)

    @staticmethod
    def ortvalue_from_shape_and_type(
        shape: list[int], element_type: DTypeLike, device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        return OrtValue.ortvalue_from_numpy(np.zeros(shape, element_type), device_type)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._array, dtype, copy=copy)

    def numpy(self) -> NDArray[Any]:
        return self._array

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def device_name(self) -> str:
        return "cpu"

    def update_inplace(self, array: NDArray[Any]) -> None:
        if (array.dtype, array.shape) != (self._array.dtype, self._array.shape):
            raise InvalidError(f"expected {self._array.dtype}{self.shape()}, got {array.dtype}{list(array.shape)}")
        self._array[...] = array


class IOBinding:
    def __init__(self) -> None:
        self._inputs: dict[str, Any] = {}
        self._targets: dict[str, OrtValue | None] = {}
        self._results: list[OrtValue] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = ortvalue.numpy()

    def bind_output(self, name: str, device_type: str = "cpu", device_id: int = 0) -> None:
        _expect_cpu(device_type)
        self._targets[name] = None

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._targets[name] = ortvalue

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._targets.clear()
        self._results.clear()

    def get_outputs(self) -> list[OrtValue]:
        return list(self._results)

    def copy_outputs_to_cpu(self) -> list[NDArray[Any]]:
        return [result.numpy().copy() for result in self._results]

    def run(self, runner: _core.Runner, run_options: _core.RunOptions | None) -> None:
        if not self._targets:
            raise InvalidError("no output is bound")
        outputs = runner.run(self._targets, self._inputs, run_options)
        self._results = []
        for target, output in zip(self._targets.values(), outputs, strict=True):
            if target:
                target.update_inplace(output)
            self._results.append(target or OrtValue(output))
