"""What can be told of a model. The extension module fills in these classes, by position."""

from collections.abc import Iterator
from dataclasses import dataclass

from tinfer._errors import Error

Dimension = int | str | None
"""An integer, a name or Python expression such as "(H+1)//2", or None if it is unknown."""


@dataclass(frozen=True)
class ValueInfo:
    """What tinfer infers of a value. For a sequence, `dtype` and `shape` describe its items."""

    name: str
    dtype: str | None
    """NumPy's name for it, or "string"."""
    shape: list[Dimension] | None
    """None if the rank is unknown."""
    kind: str
    """One of "tensor", "sequence" and "map"."""
    optional: bool


@dataclass(frozen=True)
class NodeInfo:
    name: str
    op: str
    details: str
    inputs: list[ValueInfo | None]
    """None for one that is left out."""
    outputs: list[ValueInfo | None]
    subgraphs: list["GraphInfo"]
    constant: bool
    """Whether it is computed from weights alone."""
    parameters: int
    flops: Dimension


@dataclass(frozen=True)
class GraphInfo:
    name: str
    inputs: list[ValueInfo]
    weights: list[ValueInfo]
    nodes: list[NodeInfo]
    outputs: list[ValueInfo]

    def values(self) -> Iterator[ValueInfo]:
        """Every value of this graph, and then those of its subgraphs. Some come more than once."""
        yield from self.inputs + self.weights
        for node in self.nodes:
            yield from filter(None, node.inputs + node.outputs)
        for node in self.nodes:
            for subgraph in node.subgraphs:
                yield from subgraph.values()


@dataclass(frozen=True)
class Inspection:
    """All that can be told of a model without running it."""

    metadata: dict[str, str]
    inputs: list[ValueInfo]
    outputs: list[ValueInfo]
    graph: GraphInfo
    parameters: int
    flops: Dimension
    peak_bytes: Dimension
    requirements: list[str]
    """What the inputs' sizes must satisfy, as Python expressions such as "S <= 512"."""
    problems: list[Error]
    """Unsupported operators and contradictions. The model can run only if there are none."""


@dataclass(frozen=True)
class NodeArg:
    """An input or output, as ONNX Runtime describes one."""

    name: str
    type: str
    """Such as "tensor(float)" or "seq(map(int64,tensor(float)))"."""
    shape: list[Dimension]
    """Empty for a scalar, and also if the rank is unknown."""


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


@dataclass(frozen=True)
class Declarations:
    """What the file says of itself."""

    metadata: ModelMetadata
    inputs: list[NodeArg]
    outputs: list[NodeArg]
    external_files: dict[str, str]
