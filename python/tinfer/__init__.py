"""An inference runtime for ONNX and TensorFlow models, with the interface of ONNX Runtime.

session = tinfer.InferenceSession("model.onnx", threads=2)
outputs = session.run(None, {"x": array})
"""

from tinfer import _core
from tinfer._augment import Augmentation
from tinfer._binding import IOBinding, OrtValue
from tinfer._core import StatefulSession, get_limits, set_limit
from tinfer._dataset import Batch, Batches, Dataset
from tinfer._descriptions import GraphInfo, Inspection, ModelMetadata, NodeArg, NodeInfo, ValueInfo
from tinfer._errors import CancelledError, Error, InvalidError, LimitError, UnsupportedError, UsageError
from tinfer._images import Preprocessing, load_image
from tinfer._inference import infer_shapes, inspect
from tinfer._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    disable_telemetry_events,
    get_available_providers,
    get_device,
    set_default_logger_severity,
)
from tinfer._session import InferenceSession

__version__ = _core.version
__all__ = [
    "Augmentation",
    "Batch",
    "Batches",
    "CancelledError",
    "Dataset",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "GraphInfo",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "Inspection",
    "InvalidError",
    "LimitError",
    "ModelMetadata",
    "NodeArg",
    "NodeInfo",
    "OrtValue",
    "Preprocessing",
    "RunOptions",
    "SessionOptions",
    "StatefulSession",
    "UnsupportedError",
    "UsageError",
    "ValueInfo",
    "disable_telemetry_events",
    "get_available_providers",
    "get_device",
    "get_limits",
    "infer_shapes",
    "inspect",
    "load_image",
    "set_default_logger_severity",
    "set_limit",
]
