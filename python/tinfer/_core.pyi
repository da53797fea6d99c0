from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tinfer._dataset import Layout
from tinfer._descriptions import Declarations, Inspection, ValueInfo
from tinfer._images import Preprocessing
from tinfer._options import LoadOptions

version: str

def get_limits() -> dict[str, int]: ...
def set_limit(name: str, value: int) -> None: ...
def inspect(source: str | bytes, options: LoadOptions, /) -> Inspection: ...
def read_declarations(source: str | bytes, /) -> Declarations: ...
def load_image(source: str | bytes, /) -> NDArray[np.uint8]: ...
def preprocess(image: NDArray[Any], steps: Preprocessing, /) -> NDArray[Any]: ...
def draw_augmentations(
    shape: NDArray[np.int64], flip: bool, crop: int, cutout: int, seed: int, first_index: int, /
) -> NDArray[np.int64]: ...
def augment(batch: NDArray[Any], flip: bool, crop: int, cutout: int, draws: NDArray[np.int64], /) -> NDArray[Any]: ...

class Model:
    @staticmethod
    def load(source: str | bytes, options: LoadOptions, /) -> Model: ...
    def is_bf16(self) -> bool: ...
    def inputs(self) -> list[ValueInfo]: ...
    def outputs(self) -> list[ValueInfo]: ...

class Dataset:
    @staticmethod
    def open(path: bytes, class_count: int | None, preprocessing: Preprocessing | None, /) -> Dataset: ...
    @staticmethod
    def of(arrays: list[NDArray[Any] | None], class_count: int | None, /) -> Dataset: ...
    def has(self, split: str, /) -> bool: ...
    def size(self, split: str, /) -> int: ...
    def class_count(self) -> int: ...
    def class_names(self) -> list[str]: ...
    def format(self) -> str: ...
    def batches(self, split: str, size: int, seed: int | None, /) -> Batches: ...

class Batches:
    def size(self) -> int: ...
    def next(self) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any], Layout] | None: ...

class RunOptions:
    terminate: bool
    """Set it, from any thread, to stop the runs that use these options."""
    timeout_seconds: float
    """A run that takes longer raises `LimitError`; 0 for no timeout."""

class Runner:
    def __init__(self, model: Model, threads: int, memory_limit: int, /) -> None: ...
    def run(
        self, output_names: Iterable[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[Any]:
        """Runs the model on inputs given by name, and returns the named outputs, or all of them for None."""

    def release_memory(self) -> None:
        """Gives back the working memory and threads of finished runs."""

class StatefulSession:
    """Runs the model of a session, and gives outputs of each run to inputs of the next."""

    def __init__(self, session: Runner, bindings: Mapping[str, str] | None = None) -> None:
        """`bindings` maps the names of outputs to those of inputs. By default it binds those with the usual names."""

    @property
    def bindings(self) -> dict[str, str]: ...
    def run(
        self, output_names: Iterable[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[Any]:
        """As `InferenceSession.run`, without the inputs and outputs that are bound."""

    def get_state(self, input_name: str) -> Any:
        """A copy of what the next run will get for this input; None before the first."""

    def set_state(self, input_name: str, value: Any) -> None: ...
    def reset_state(self) -> None:
        """Starts a new sequence."""

    def memory_held(self) -> int:
        """The bytes of its working memory and its caches."""
