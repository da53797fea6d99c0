"""The Keras models of `bench/run tensorflow`, and where the files of each are kept."""

from dataclasses import dataclass
from pathlib import Path

MODELS = (
    *("transformer", "bilstm", "unet", "mobilenetv2", "mobilenetv3"),
    *("efficientnet_b0", "resnet50", "densenet121", "inceptionv3", "convnext_tiny"),
)
FLOAT_FILES = {"savedmodel": "saved_model", "frozen": "frozen.pb", "tflite": "float32.tflite", "onnx": "model.onnx"}
QUANTISED_FILES = {form: f"{form}.tflite" for form in ("float16", "dynamic", "int8")}
FILES = FLOAT_FILES | QUANTISED_FILES
BATCHES = (1, 3)


@dataclass(frozen=True)
class KerasCase:
    """A model, which has one input and one output, in one format."""

    name: str
    form: str
    cache: Path
    batch: int = 1

    @property
    def folder(self) -> Path:
        return self.cache / self.name

    @property
    def model(self) -> Path:
        return self.folder / FILES[self.form]

    @property
    def inputs(self) -> Path:
        return self.folder / f"input{self.batch}.npy"

    @property
    def original(self) -> Path:
        """TensorFlow's answer."""
        return self.folder / f"expected{self.batch}.npy"

    @property
    def expected(self) -> Path:
        """LiteRT's answer for a quantised file, and otherwise TensorFlow's."""
        return self.folder / f"expected{self.batch}.{self.form}.npy" if self.form in QUANTISED_FILES else self.original

    @property
    def note(self) -> Path:
        """Why the model does not export to this format, if it does not."""
        return self.folder / f"{self.form}.txt"

    @property
    def tried(self) -> bool:
        return self.model.exists() or self.note.exists()

    @property
    def fixed_batch(self) -> bool:
        """TFLite's own operators hold a recurrent layer only at one batch size."""
        return self.name == "bilstm" and self.model.suffix == ".tflite"
