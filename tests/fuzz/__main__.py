"""Writes the first inputs of a fuzz target: `python -m fuzz TARGET FOLDER`."""

import hashlib
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from fuzz.array_seeds import idx_pairs, npy_files, npz_files
from fuzz.onnx_seeds import onnx_models
from fuzz.tensorflow_seeds import bundles, graph_defs, tflite_models

LARGEST_SEED = 16384

SEEDS: dict[str, Callable[[], Iterator[bytes]]] = {
    "onnx": onnx_models,
    "graph_def": graph_defs,
    "bundle": bundles,
    "tflite": tflite_models,
    "npy": npy_files,
    "npz": npz_files,
    "idx": idx_pairs,
}


def main(target: str, folder: Path) -> None:
    seeds = [seed for seed in SEEDS[target]() if len(seed) <= LARGEST_SEED]
    if not seeds:
        sys.exit(f"there are no seeds for {target}")
    folder.mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        (folder / hashlib.sha1(seed).hexdigest()).write_bytes(seed)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
