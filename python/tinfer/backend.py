"""tinfer behind the interface of `onnx.backend`. It needs the `onnx` package.

outputs = tinfer.backend.prepare(onnx.load("model.onnx")).run([x])
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from tinfer import InferenceSession, InvalidError, UnsupportedError, inspect
from tinfer._source import ModelSource


class BackendRep(base.BackendRep):
    def __init__(self, session: InferenceSession) -> None:
        self.session = session
        self._input_names = [value.name for value in session.get_inputs()]
        self._outputs = base.namedtupledict("Outputs", [value.name for value in session.get_outputs()])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a list of inputs, a mapping by name, or one array. Its result can be indexed by position or name."""
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(values) > len(self._input_names):
                raise InvalidError(f"expected {len(self._input_names)} inputs, got {len(values)}")
            inputs = dict(zip(self._input_names, values, strict=False))
        return self._outputs(*self.session.run(None, inputs))


class Backend(base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: ModelSource, device: str = "CPU", **kwargs: Any) -> bool:
        problems = inspect(model).problems
        return cls.supports_device(device) and not any(isinstance(problem, UnsupportedError) for problem in problems)

    @classmethod
    def prepare(cls, model: ModelSource, device: str = "CPU", **kwargs: Any) -> BackendRep:
        """`sess_options`, `threads` and `precision` go to the session. onnx's test runner passes other keywords too."""
        if not cls.supports_device(device):
            raise UnsupportedError(f"the device {device!r} is not supported: expected 'CPU'")
        options = {key: kwargs[key] for key in ("sess_options", "threads", "precision") if key in kwargs}
        return BackendRep(InferenceSession(model, **options))

    @classmethod
    def run_node(
        cls, node: onnx.NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        """Runs one operator on tensors, in the opset `opset_version`, by default the newest."""
        if not isinstance(inputs, Mapping):
            inputs = dict(zip(filter(None, node.input), inputs, strict=True))
        arrays = {name: np.asarray(value) for name, value in inputs.items()}
        graph = helper.make_graph(
            [node],
            node.op_type,
            [
                helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
                for name, array in arrays.items()
            ],
            [helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        newest = onnx.defs.onnx_ml_opset_version() if node.domain == "ai.onnx.ml" else onnx.defs.onnx_opset_version()
        opset = helper.make_opsetid(node.domain, kwargs.get("opset_version", newest))
        return cls.prepare(helper.make_model(graph, opset_imports=[opset]), device, **kwargs).run(arrays)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run = run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
