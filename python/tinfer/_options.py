"""tinfer's own options for loading, and the classes of ONNX Runtime that map onto them."""

import enum
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tinfer import _core
from tinfer._errors import UsageError

CPU_PROVIDER = "CPUExecutionProvider"

Provider = str | tuple[str, Mapping[str, Any]]


@dataclass(frozen=True)
class LoadOptions:
    optimize: bool
    threads: int
    outputs: Sequence[str]
    shapes: dict[str, Sequence[int | str]]
    sizes: dict[str, int]
    bf16: bool = False
    signature: str = ""
    inputs: Sequence[str] = ()
    skip_passes: Sequence[str] = ()
    timeout_seconds: float = 0


class GraphOptimizationLevel(enum.IntEnum):
    """The first runs the graph as written, on plain kernels. The others are all the same."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass(slots=True)
class SessionOptions:
    intra_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    free_dimensions: dict[str, int] = field(default_factory=dict)
    memory_limit: int = 0
    """The most bytes of working memory that one run may take, or 0 for no cap."""

    # These ask for files that tinfer does not write, so setting one gives a warning.
    enable_profiling: bool = False
    optimized_model_filepath: str = ""

    # These tune ONNX Runtime, and have no effect.
    config_entries: dict[str, str] = field(default_factory=dict)
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    inter_op_num_threads: int = 0
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    profile_file_prefix: str = "onnxruntime_profile_"
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True

    def add_free_dimension_override_by_name(self, name: str, value: int) -> None:
        self.free_dimensions[name] = value

    def add_session_config_entry(self, key: str, value: str) -> None:
        self.config_entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        if key not in self.config_entries:
            raise UsageError(f"there is no configuration entry named {key!r}")
        return self.config_entries[key]


class RunOptions(_core.RunOptions):
    """Only `terminate` and `timeout_seconds` have an effect."""

    log_severity_level = -1
    log_verbosity_level = 0
    logid = ""
    only_execute_path_to_fetches = False

    def add_run_config_entry(self, key: str, value: str) -> None:
        """Such entries tune ONNX Runtime, and have no effect."""


def warn_of_ignored(options: SessionOptions | None, providers: Sequence[Provider] | None) -> None:
    if isinstance(providers, str):
        providers = [providers]
    names = [provider if isinstance(provider, str) else provider[0] for provider in providers or ()]
    messages = [f"tinfer has no {name}, and runs on the CPU" for name in names if name != CPU_PROVIDER]
    for name in ("enable_profiling", "optimized_model_filepath"):
        if getattr(options, name, None):
            messages.append(f"tinfer ignores SessionOptions.{name}")
    for message in messages:
        warnings.warn(message, stacklevel=3)


def get_available_providers() -> list[str]:
    return [CPU_PROVIDER]


def get_device() -> str:
    return "CPU"


def set_default_logger_severity(severity: int) -> None:
    """Has no effect: tinfer prints nothing."""


def disable_telemetry_events() -> None:
    """Has no effect: tinfer has no telemetry."""
