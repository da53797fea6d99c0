"""`InferenceSession`, all but its `run`, which is in C++."""

import copy
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from tinfer import _core
from tinfer._binding import IOBinding, OrtValue
from tinfer._descriptions import Declarations, Dimension, ModelMetadata, NodeArg, ValueInfo
from tinfer._errors import UsageError
from tinfer._options import (
    CPU_PROVIDER,
    GraphOptimizationLevel,
    LoadOptions,
    Provider,
    RunOptions,
    SessionOptions,
    warn_of_ignored,
)
from tinfer._source import HeldModel, ModelSource, path_or_content, restored

# The others are NumPy's names without underscores.
_ONNX_NAMES = {
    None: "undefined",
    "float32": "float",
    "float64": "double",
    "float4_e2m1fn": "float4e2m1",
    "float6_e2m3fn": "float6e2m3",
    "float6_e3m2fn": "float6e3m2",
    "float8_e8m0fnu": "float8e8m0",
}


def _spell_type(info: ValueInfo) -> str:
    element = _ONNX_NAMES.get(info.dtype, str(info.dtype).replace("_", ""))
    spelled = f"seq(tensor({element}))" if info.kind == "sequence" else f"tensor({element})"
    return f"optional({spelled})" if info.optional else spelled


def _named_sizes(info: ValueInfo, declared: NodeArg | None) -> list[str | None]:
    """The file's own name for each size of the inferred shape."""
    rank = len(info.shape or ())
    if not declared or len(declared.shape) != rank:
        return [None] * rank
    return [size if isinstance(size, str) else None for size in declared.shape]


def _node_args(model: _core.Model, declarations: Declarations) -> tuple[list[NodeArg], list[NodeArg]]:
    """The inputs and outputs. ONNX Runtime has no expressions: a size is an integer, a name from the file, or None."""
    declared = {value.name: value for value in declarations.outputs + declarations.inputs}
    spellings: dict[Dimension, str] = {}
    for info in model.inputs():
        names = _named_sizes(info, declared.get(info.name))
        spellings |= {size: name for size, name in zip(info.shape or (), names, strict=True) if size and name}

    def node_arg(info: ValueInfo) -> NodeArg:
        given = declared.get(info.name) or NodeArg(info.name, "", [])
        shape = given.shape
        if info.shape is not None and info.kind == "tensor":
            sizes = zip(info.shape, _named_sizes(info, given), strict=True)
            shape = [size if isinstance(size, int) else name or spellings.get(size) for size, name in sizes]
        return NodeArg(info.name, given.type or _spell_type(info), shape)

    return list(map(node_arg, model.inputs())), list(map(node_arg, model.outputs()))


class InferenceSession(_core.Runner):
    """A model that is ready to run, with the interface of `onnxruntime.InferenceSession`.

    Any number of threads may call `run` at once. They share one copy of the weights.
    """

    # What a pickle means if it does not state them.
    _requested_precision = "f32"
    _signature = ""
    _chosen_inputs: tuple[str, ...] = ()
    _load_timeout_seconds: float = 0

    def __init__(
        self,
        path_or_bytes: ModelSource,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        threads: int | None = None,
        precision: str = "f32",
        outputs: Sequence[str] = (),
        inputs: Sequence[str] = (),
        signature: str = "",
        load_timeout_seconds: float = 0,
        disabled_optimizers: Iterable[str] | None = None,
    ) -> None:
        """Loads a model.

        `threads` is the number that one run may use, by default all that the process may. `precision` is "f32" or
        "bf16"; the attribute of that name gives the one in effect. `outputs` names any values of the model to compute
        in place of its own outputs. `inputs` names tensors of a TensorFlow graph that become inputs, and `signature`
        chooses one of its signatures. Loading that takes longer than `load_timeout_seconds` raises `LimitError`; 0 is
        no timeout. `provider_options` and `disabled_optimizers` name parts of ONNX Runtime, and have no effect.
        """
        if precision not in ("f32", "bf16"):
            raise UsageError(f"the precision {precision!r} is not supported: expected 'f32' or 'bf16'")
        warn_of_ignored(sess_options, providers)
        options = copy.deepcopy(sess_options) or SessionOptions()
        if threads is not None:
            options.intra_op_num_threads = threads
        self._signature = signature
        self._chosen_inputs = tuple(inputs)
        self._load_timeout_seconds = load_timeout_seconds
        self._load(path_or_content(path_or_bytes), options, tuple(outputs), precision)

    def _load(self, source: str | bytes, options: SessionOptions, outputs: tuple[str, ...], precision: str) -> None:
        threads = options.intra_op_num_threads
        optimize = options.graph_optimization_level != GraphOptimizationLevel.ORT_DISABLE_ALL
        declared = _core.read_declarations(source)
        plain = LoadOptions(
            optimize=False,
            threads=0,
            outputs=outputs,
            shapes={},
            sizes={},
            signature=self._signature,
            inputs=self._chosen_inputs,
            timeout_seconds=self._load_timeout_seconds,
        )
        sizes = options.free_dimensions
        if sizes:  # Unlike tinfer, ONNX Runtime accepts a name that no input has.
            inputs = declared.inputs or _core.inspect(source, plain).inputs  # Only ONNX files declare theirs.
            known = {size for value in inputs for size in value.shape or ()}
            sizes = {name: size for name, size in sizes.items() if name in known}
        loading = replace(plain, optimize=optimize, threads=threads, sizes=sizes, bf16=precision == "bf16")
        model = _core.Model.load(source, loading)
        self.precision = "bf16" if model.is_bf16() else "f32"
        if self.precision != precision:
            reason = "this CPU has no AVX512_BF16 instructions" if optimize else "ORT_DISABLE_ALL has no bf16 kernels"
            warnings.warn(f"{reason}, so the model runs in float32", stacklevel=3)
        super().__init__(model, threads, options.memory_limit)

        self._inputs, self._outputs = _node_args(model, declared)
        self._metadata = declared.metadata
        self._held = HeldModel(source, declared.external_files)
        self._options = options
        self._chosen_outputs = outputs
        self._requested_precision = precision

    def __getstate__(self) -> dict[str, Any]:
        """Holds the model itself, with any external data, so that it can go to another machine."""
        return {**vars(self), "_held": self._held.read()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        with restored(*state["_held"]) as source:
            self._load(source, self._options, self._chosen_outputs, self._requested_precision)

    def get_inputs(self) -> list[NodeArg]:
        return list(self._inputs)

    def get_outputs(self) -> list[NodeArg]:
        return list(self._outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """None: weights are packed as the model loads."""
        return []

    def get_modelmeta(self) -> ModelMetadata:
        return self._metadata

    def get_session_options(self) -> SessionOptions:
        return copy.deepcopy(self._options)

    def get_providers(self) -> list[str]:
        return [CPU_PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {CPU_PROVIDER: {}}

    def set_providers(
        self, providers: Sequence[Provider] | None = None, provider_options: Sequence[Mapping[str, Any]] | None = None
    ) -> None:
        warn_of_ignored(None, providers)

    def disable_fallback(self) -> None:
        """Has no effect: there is one provider."""

    def io_binding(self) -> IOBinding:
        return IOBinding()

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        iobinding.run(self, run_options)

    def run_with_ort_values(
        self,
        output_names: Iterable[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return [OrtValue(output) for output in self.run(output_names, input_dict_ort_values, run_options)]
