"""Makes a small language model as such models are published: by ONNX Runtime's model builder, with a cache."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import onnx
from huggingface_hub import snapshot_download
from onnxruntime.transformers.float16 import convert_float_to_float16

SOURCE = "HuggingFaceTB/SmolLM2-135M-Instruct"

# The builder's precision and options. Accuracy level 4 lets a runtime round the activations to 8 bits.
VARIANTS = {
    "float32": ("fp32", []),
    "q4": ("int4", ["block_size=32", "accuracy_level=4"]),
    "q4_level0": ("int4", ["block_size=32", "accuracy_level=0"]),
}
# Each is another variant with its activations, scales and cache converted to float16.
HALF_VARIANTS = {"float16": "float32", "q4f16": "q4"}


def make_language_model(folder: Path, variant: str) -> Path:
    """Returns the model's file, which is made unless it is there. The builder puts the tokenizer beside it."""
    model = folder / f"smollm2_{variant}" / "model.onnx"
    if model.exists():
        return model
    if variant in HALF_VARIANTS:
        original = onnx.load(make_language_model(folder, HALF_VARIANTS[variant]))
        model.parent.mkdir(exist_ok=True)
        half = convert_float_to_float16(original, disable_shape_infer=True)
        onnx.save(half, model, save_as_external_data=True, location="model.onnx.data")
        return model
    precision, options = VARIANTS[variant]
    source = snapshot_download(SOURCE, allow_patterns=["*.json", "*.safetensors", "*.txt"])
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-i", source, "-o", str(model.parent)]
        command += ["-p", precision, "-e", "cpu", "-c", cache, "--extra_options", "hf_token=false", *options]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=os.environ | {"ORT_DISABLE_TELEMETRY": "1"})
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--variants", nargs="+", choices=[*VARIANTS, *HALF_VARIANTS], default=list(VARIANTS))
    arguments = parser.parse_args()
    for variant in arguments.variants:
        print(make_language_model(arguments.folder, variant))


if __name__ == "__main__":
    main()
