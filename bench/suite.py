"""The benchmark models: their names, and the files that hold each in a cache folder."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

Arrays = dict[str, np.ndarray]

SUITE = (
    "resnet50",
    "resnet18",
    "densenet121",
    "mobilenetv2",
    "mobilenetv3",
    "efficientnet_b0",
    "shufflenetv2",
    "convnext_tiny",
    "vit_small",
    "minilm",
    "bert_base",
    "lstm",
    "mlp",
)
# Other architectures, sizes and batches, to show whether the speed on the suite carries over.
SECOND_SET = (
    "googlenet",
    "resnext50",
    "regnet_y",
    "squeezenet",
    "mnasnet",
    "lraspp",
    "ssdlite",
    "r3d_18",
    "audio_net",
    "distilbert",
    "electra_small",
    "gpt2_4",
    "gru",
)
PRETRAINED = ("resnet50_pretrained", "minilm_pretrained")
TRANSFORMERS = ("vit_small", "minilm", "bert_base", "distilbert", "electra_small", "gpt2_4", "minilm_pretrained")

# The ways to quantise a model; quantize.py has their settings. The first and the last are ONNX Runtime's fastest.
FORMS = ("qdq_u8", "qdq_s8", "qop", "dynamic")
INT8_SUITE = (
    *(f"{name}.qdq_u8" for name in SUITE[:7]),
    *(f"{name}.{form}" for name in TRANSFORMERS[:3] for form in ("qdq_u8", "dynamic")),
)


@dataclass(frozen=True)
class Case:
    """One model in a cache folder. "NAME.dynamo" is written by PyTorch's newer exporter; "NAME.FORM" is quantised."""

    name: str
    cache: Path

    @property
    def architecture(self) -> str:
        return self.original.name.removesuffix(".dynamo")

    @property
    def form(self) -> str:
        """How it is quantised; empty for a float32 model."""
        return next((form for form in FORMS if self.name.endswith(f".{form}")), "")

    @property
    def original(self) -> "Case":
        """The float32 model that it is made from."""
        return Case(self.name.removesuffix(f".{self.form}"), self.cache)

    @property
    def model(self) -> Path:
        return self.cache / f"{self.name}.onnx"

    @property
    def inputs(self) -> Path:
        return self.cache / f"{self.name}.npz"

    @property
    def expected(self) -> Path:
        """ONNX Runtime's outputs. They are written last, so they also mark a finished export."""
        return self.cache / f"{self.name}.expected.npz"

    @property
    def note(self) -> Path:
        """If it exists, it says how the model differs from the published one."""
        return self.cache / f"{self.name}.txt"


def load_arrays(path: Path) -> Arrays:
    with np.load(path) as arrays:
        return dict(arrays)


def relative_error(actual: np.ndarray, expected: np.ndarray) -> float:
    """The norm of the difference over the norm of `expected`; infinite for another shape or a NaN."""
    if actual.shape != expected.shape or np.isnan(actual).any():
        return float("inf")
    reference = expected.astype(np.float64)
    return float(np.linalg.norm(actual - reference) / np.linalg.norm(reference))
