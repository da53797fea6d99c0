"""Shape inference."""

from collections.abc import Mapping, Sequence

from tinfer import _core
from tinfer._descriptions import Inspection, ValueInfo
from tinfer._errors import UnsupportedError
from tinfer._options import LoadOptions
from tinfer._source import ModelSource, path_or_content


def inspect(
    model: ModelSource,
    *,
    shapes: Mapping[str, Sequence[int | str]] | None = None,
    sizes: Mapping[str, int] | None = None,
    optimize: bool = False,
    signature: str = "",
    timeout_seconds: float = 0,
) -> Inspection:
    """Infers the type and shape of every value, without reading large weights.

    `shapes` replaces the declared shapes of inputs, and `sizes` gives values to their symbols. With `optimize`, the
    result describes the graph that would run, rather than the graph as written. `signature` chooses one of a
    TensorFlow model's. Taking longer than `timeout_seconds` raises `LimitError`; 0 is no timeout.
    """
    options = LoadOptions(
        optimize,
        threads=0,
        outputs=(),
        shapes=dict(shapes or {}),
        sizes=dict(sizes or {}),
        signature=signature,
        timeout_seconds=timeout_seconds,
    )
    return _core.inspect(path_or_content(model), options)


def infer_shapes(
    model: ModelSource,
    *,
    shapes: Mapping[str, Sequence[int | str]] | None = None,
    sizes: Mapping[str, int] | None = None,
    signature: str = "",
    timeout_seconds: float = 0,
) -> dict[str, ValueInfo]:
    """Every value of the model by name. A contradiction raises; what follows an unsupported operator is unknown."""
    inspection = inspect(model, shapes=shapes, sizes=sizes, signature=signature, timeout_seconds=timeout_seconds)
    for problem in inspection.problems:
        if not isinstance(problem, UnsupportedError):
            raise problem
    values: dict[str, ValueInfo] = {}
    for value in (*inspection.graph.values(), *inspection.outputs):
        if value.name:
            values.setdefault(value.name, value)
    return values
