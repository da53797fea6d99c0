"""Times greedy decoding beside ONNX Runtime, and checks that float32 models give the same tokens."""

import argparse
import math
import re
import statistics
import subprocess
import sys
import time
import timeit
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

from engines import let_workers_sleep, onnxruntime_session
from language_model import HALF_VARIANTS, VARIANTS, make_language_model
from suite import Arrays

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "build/python"))

import tinfer  # noqa: E402

MODELS = ("gpt2", "smollm2_float32", "smollm2_q4", "smollm2_q4f16")
FLOAT32_MODELS = MODELS[:2]
# The prompt goes in parts of this many tokens, since each token has a row of logits.
PROMPT_STEP = 128
# The engines take turns of this many tokens, so that a change in the machine's speed meets them all.
TURN = 8
# Of every model here. ONNX Runtime's model builder leaves it a symbol.
HEAD_SIZE = 64
DTYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16}

Step = Callable[[Arrays], np.ndarray]  # From the inputs that are not the cache, to the logits.


def model_file(name: str, cache: Path) -> Path:
    if name != "gpt2":
        return make_language_model(cache, name.removeprefix("smollm2_"))
    path = cache / "gpt2.onnx"
    if not path.exists():
        from export_decoder import export_pretrained  # Slow to import.

        cache.mkdir(parents=True, exist_ok=True)
        export_pretrained("openai-community/gpt2", path)
    return path


def zero_cache(session: onnxruntime.InferenceSession, length: int) -> Arrays:
    past = [argument for argument in session.get_inputs() if argument.name.startswith("past")]
    return {item.name: np.zeros((1, item.shape[1], length, HEAD_SIZE), DTYPES[item.type]) for item in past}


def stateful(session: tinfer.InferenceSession) -> Step:
    decoder = tinfer.StatefulSession(session)
    return lambda feed: np.asarray(decoder.run(["logits"], feed)[0])


def fed_back(session: Any, cache: Arrays) -> Step:
    """The caller gives the outputs of each run to the next."""
    outputs = ["logits", *(name.replace("past_key_values", "present") for name in cache)]

    def step(feed: Arrays) -> np.ndarray:
        logits, *present = session.run(outputs, feed | cache)
        cache.update(zip(list(cache), present, strict=True))
        return np.asarray(logits)

    return step


class SharedBuffers:
    """ONNX Runtime's fastest way, which needs GroupQueryAttention: one buffer is both the past and the present."""

    def __init__(self, session: onnxruntime.InferenceSession, capacity: int) -> None:
        self._session = session
        self._binding = session.io_binding()
        self._logits = session.get_outputs()[0]
        self._cache = zero_cache(session, capacity)
        for name, array in self._cache.items():
            self._binding.bind_cpu_input(name, array)
            self._bind_output(name.replace("past_key_values", "present"), array)

    def _bind_output(self, name: str, array: np.ndarray) -> None:
        self._binding.bind_output(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)

    def __call__(self, feed: Arrays) -> np.ndarray:
        for name, array in feed.items():
            self._binding.bind_cpu_input(name, array)
        logits = np.empty((*feed["input_ids"].shape, self._logits.shape[-1]), DTYPES[self._logits.type])
        self._bind_output("logits", logits)
        self._session.run_with_iobinding(self._binding)
        return logits


@dataclass
class Generation:
    step: Step
    input_names: set[str]
    seen: int = 0
    tokens: list[int] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)

    def feed(self, tokens: list[int]) -> int:
        total = self.seen + len(tokens)
        rows = {"input_ids": tokens, "position_ids": np.arange(self.seen, total), "attention_mask": np.ones(total)}
        self.seen = total
        logits = self.step({name: np.array([row], np.int64) for name, row in rows.items() if name in self.input_names})
        return int(logits[0, -1].argmax())

    def start(self, prompt: list[int]) -> None:
        for first in range(0, len(prompt), PROMPT_STEP):
            self.tokens = [self.feed(prompt[first : first + PROMPT_STEP])]

    def generate(self, count: int) -> None:
        for _ in range(count):
            start = time.perf_counter()
            self.tokens.append(self.feed(self.tokens[-1:]))
            self.seconds.append(time.perf_counter() - start)

    @property
    def rate(self) -> float:
        return 1 / statistics.median(self.seconds)


def read_seconds(memory: np.ndarray, threads: int) -> float:
    """The least time in which these threads fetch every cache line of `memory`, with one addition for each."""
    parts = np.array_split(memory.view(np.int64)[::8], threads)
    with ThreadPoolExecutor(threads) as pool:
        return min(timeit.repeat(lambda: list(pool.map(np.sum, parts)), number=1, repeat=3))


def multiplied_bytes(model: Path) -> int:
    """The size of the weights that every token reads in full, as tinfer has packed them."""
    dump = subprocess.check_output([ROOT / "build/tinfer", "dump", "--optimized", model], text=True)
    products = re.findall(r"^(PackedMatMul|BlockMatMul) .* weights \[(\d+)\]", dump, re.MULTILINE)
    return sum(int(count) * (4 if operator == "PackedMatMul" else 1) for operator, count in products)


def compare(name: str, args: argparse.Namespace) -> bool:
    """Prints a row for each context, and returns whether the tokens that must agree did."""
    path = model_file(name, args.cache)
    graph = onnx.load(path, load_external_data=False).graph
    weight_bytes = multiplied_bytes(path)
    can_share = any(node.op_type == "GroupQueryAttention" for node in graph.node)
    peer = onnxruntime_session(path, args.threads)
    ours = tinfer.InferenceSession(path, threads=args.threads)
    agree = True
    for context in args.contexts:
        steps = [stateful(ours), fed_back(ours, zero_cache(peer, 0)), fed_back(peer, zero_cache(peer, 0))]
        steps += [SharedBuffers(peer, context + args.tokens + TURN)] if can_share else []
        runs = [Generation(step, {argument.name for argument in ours.get_inputs()}) for step in steps]
        for run in runs:
            run.start(np.random.default_rng(0).integers(1000, 20000, context).tolist())
        # The probe reads as much as a token does, so the CPU's caches help it as much. Any cache is held in float32.
        cache_bytes = sum(4 * array.size for array in zero_cache(peer, context + args.tokens // 2).values())
        memory, least_seconds = np.ones((weight_bytes + cache_bytes) // 8), math.inf
        for _ in range(math.ceil(args.tokens / TURN)):
            least_seconds = min(least_seconds, read_seconds(memory, args.threads))
            for run in runs:
                let_workers_sleep(args.threads)
                run.generate(TURN)
        same = all(run.tokens == runs[0].tokens for run in runs)
        agree &= same or name not in FLOAT32_MODELS
        rates = [f"{run.rate:.1f}" for run in runs] + ([] if can_share else [""])
        ratio = runs[0].rate / max(run.rate for run in runs[2:])
        share = f"{runs[0].rate * least_seconds:.0%} of {memory.nbytes / least_seconds / 1e9:.0f} GB/s"
        cells = [name, str(context), *rates, f"{ratio:.2f}x", share, "yes" if same else "no"]
        print(f"| {' | '.join(cells)} |", flush=True)
    return agree


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    known = ["gpt2", *(f"smollm2_{variant}" for variant in (*VARIANTS, *HALF_VARIANTS))]
    parser.add_argument("--models", nargs="+", choices=known, default=MODELS)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--contexts", type=int, nargs="+", default=[32, 896], help="the lengths of the prompts")
    parser.add_argument("--tokens", type=int, default=32, help="how many to generate after each")
    parser.add_argument("--cache", type=Path, default=ROOT / ".cache/models", help="where exported models are kept")
    args = parser.parse_args()
    print(f"Tokens per second on {args.threads} thread(s).\n")
    engines = ["tinfer", "tinfer, fed back", "ONNX Runtime, fed back", "ONNX Runtime, shared buffers"]
    columns = ["model", "context", *engines, "speedup", "of bandwidth", "same tokens"]
    print(f"| {' | '.join(columns)} |\n|{' --- |' * len(columns)}")
    results = [compare(name, args) for name in args.models]
    sys.exit(0 if all(results) else "The tokens of a float32 model differ.")


if __name__ == "__main__":
    main()
