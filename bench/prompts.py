"""Times a 4-bit language model on a prompt beside ONNX Runtime, and measures each one's distance from float32."""

import argparse
import json
import statistics
import subprocess
import tempfile
import timeit
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from engines import onnxruntime_session
from harness import ROOT
from language_model import make_language_model
from suite import Arrays

RUNS = 5


def prompt_and_answer(model: Path, length: int) -> tuple[Arrays, np.ndarray]:
    """The inputs for some English text with an empty cache, and the model's logits."""
    text = (ROOT / "docs/architecture.md").read_text().partition("## Values")[2]
    tokens = np.array([Tokenizer.from_file(str(model.with_name("tokenizer.json"))).encode(text).ids[:length]])
    session = onnxruntime_session(model, 1)
    inputs = {"input_ids": tokens, "attention_mask": np.ones_like(tokens)}
    past = [item for item in session.get_inputs() if item.name not in inputs]
    inputs |= {item.name: np.zeros((1, item.shape[1], 0, 64), np.float32) for item in past}
    return inputs, session.run(["logits"], inputs)[0]


def run_peer(model: Path, inputs: Arrays, threads: int) -> tuple[float, np.ndarray]:
    session = onnxruntime_session(model, threads)
    logits = session.run(["logits"], inputs)[0]
    return 1000 * statistics.median(timeit.repeat(lambda: session.run(None, inputs), number=1, repeat=RUNS)), logits


def run_tinfer(model: Path, inputs: Arrays, threads: int) -> tuple[float, np.ndarray]:
    with tempfile.TemporaryDirectory() as folder:
        given, outputs = f"{folder}/inputs.npz", f"{folder}/outputs.npz"
        np.savez(given, allow_pickle=False, **inputs)

        def tinfer(command: str, *flags: str) -> bytes:
            return subprocess.check_output(
                [ROOT / "build/tinfer", command, model, given, f"--threads={threads}", *flags]
            )

        tinfer("run", "-o", outputs)
        report = json.loads(tinfer("bench", f"--runs={RUNS}", "--json"))
        return report["latency_ms"]["p50"], np.load(outputs)["logits"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--tokens", type=int, default=128)
    parser.add_argument("--cache", type=Path, default=ROOT / ".cache/models", help="where exported models are kept")
    args = parser.parse_args()
    inputs, exact = prompt_and_answer(make_language_model(args.cache, "float32"), args.tokens)
    print("| model | tinfer, ms | ONNX Runtime, ms | speedup | tinfer, RMS error | ONNX Runtime, RMS error |")
    print("|" + " --- |" * 6)
    for variant in ("q4", "q4_level0"):
        model = make_language_model(args.cache, variant)
        times, logits = zip(*(run(model, inputs, args.threads) for run in (run_tinfer, run_peer)), strict=True)
        errors = [f"{np.sqrt(np.mean((y - exact) ** 2)):.4f}" for y in logits]
        cells = [variant, *(f"{time:.1f}" for time in times), f"{times[1] / times[0]:.2f}x", *errors]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
