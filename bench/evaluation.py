"""Times the whole of `tinfer eval` on Fashion-MNIST beside a NumPy loop around ONNX Runtime at its best batch size,
and checks its predictions against PyTorch's."""

import argparse
import gzip
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parents[1]
MODEL = ROOT / "models/fashion_mnist.onnx"


def read_idx(path: Path, header_bytes: int) -> NDArray[np.uint8]:
    return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header_bytes)


def loop_accuracy(data: Path, threads: int, batch: int) -> float:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(MODEL, options, providers=["CPUExecutionProvider"])
    images = read_idx(data / "t10k-images-idx3-ubyte.gz", 16).reshape(-1, 1, 28, 28)
    labels = read_idx(data / "t10k-labels-idx1-ubyte.gz", 8)
    scores = [
        session.run(None, {"image": images[i : i + batch] / np.float32(255)})[0] for i in range(0, len(images), batch)
    ]
    return float(np.mean(np.concatenate(scores).argmax(1) == labels))


def check_with_pytorch(tinfer: Path, data: Path) -> bool:
    # These take seconds to import, and the process that runs only the loop is timed.
    import onnx
    import torch

    sys.path.insert(0, str(MODEL.parent))
    from train_fashion_mnist import build_classifier, load_split

    module = build_classifier().eval().requires_grad_(False)
    weights = {w.name: torch.tensor(onnx.numpy_helper.to_array(w)) for w in onnx.load(MODEL).graph.initializer}
    module.load_state_dict(weights)
    images, labels = load_split(data, "t10k")
    expected = torch.cat([module(batch).argmax(1) for batch in images.split(100)]).numpy()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "predictions.npy")
        subprocess.run([tinfer, "eval", MODEL, data, "-o", path], check=True, capture_output=True)
        actual = np.load(path)
    for name, predictions in ("PyTorch", expected), ("tinfer", actual):
        print(f"{name}: top-1 {np.mean(predictions == labels.numpy()):.2%}")
    print(f"{np.sum(actual != expected)} of {len(actual)} predictions differ\n")
    return np.array_equal(actual, expected)


def elapsed_ms(run: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def command_ms(command: list[str | Path], repeats: int) -> float:
    return elapsed_ms(partial(subprocess.run, command, check=True, capture_output=True), repeats)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tinfer", type=Path, default=ROOT / "build/tinfer")
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--batches", type=int, nargs="+", default=[4, 16, 32, 64, 256, 1024])
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--no-check", action="store_true", help="leave PyTorch out")
    parser.add_argument("--loop", action="store_true", help="only run the loop, once")
    args = parser.parse_args()
    if args.loop:
        print(loop_accuracy(args.data, args.threads[0], args.batches[0]))
        return 0

    agrees = args.no_check or check_with_pytorch(args.tinfer, args.data)
    print("| threads | `tinfer eval`, ms | best batch | loop, ms | ratio | loop as a script, ms | ratio |")
    print("| --- " * 7 + "|")
    for threads in args.threads:
        loop, batch = min(
            (elapsed_ms(partial(loop_accuracy, args.data, threads, b), args.repeats), b) for b in args.batches
        )
        flags = [f"--data={args.data}", f"--threads={threads}", f"--batches={batch}"]
        script = command_ms([sys.executable, __file__, "--loop", *flags], args.repeats)
        ours = command_ms([args.tinfer, "eval", MODEL, args.data, f"--threads={threads}"], args.repeats)
        cells = threads, f"{ours:.0f}", batch, f"{loop:.0f}", f"{ours / loop:.2f}", f"{script:.0f}"
        print("|", *(f"{cell} |" for cell in cells), f"{ours / script:.2f} |")
    return 0 if agrees else 1


if __name__ == "__main__":
    sys.exit(main())
