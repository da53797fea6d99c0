"""The models of the model check: the files of each, and the job that either runtime is given to do with them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from suite import Arrays

NEW_TOKENS = 24


@dataclass(frozen=True)
class Graph:
    """One file, loaded by one runtime, and the inputs that were saved with it."""

    run: Callable[[Arrays], Arrays]
    inputs: Arrays


def run_once(graph: Graph) -> Arrays:
    return graph.run(graph.inputs)


def translate(encoder: Graph, decoder: Graph) -> Arrays:
    """Greedy decoding, by a decoder that reads all the tokens again at each step."""
    encoded = run_once(encoder)
    tokens = decoder.inputs["input_ids"]
    logits = []
    for _ in range(NEW_TOKENS):
        logits.append(decoder.run(encoded | {"input_ids": tokens})["logits"])
        tokens = np.hstack([tokens, logits[-1].argmax(-1, keepdims=True)])
    return encoded | {"tokens": tokens, "logits": np.stack(logits)}


class CachedText:
    """A text that a language model has read so far."""

    def __init__(self, model: Graph) -> None:
        self._model = model
        self._cache = {name: array for name, array in model.inputs.items() if name.startswith("past_key_values")}
        self._length = 0

    def extend(self, tokens: np.ndarray) -> np.ndarray:
        """The scores of the token that follows."""
        positions = np.arange(self._length, self._length + tokens.shape[1])[None]
        self._length += tokens.shape[1]
        feeds = {"input_ids": tokens, "position_ids": positions, "attention_mask": np.ones((1, self._length), np.int64)}
        outputs = self._model.run({name: feeds[name] for name in feeds if name in self._model.inputs} | self._cache)
        self._cache = {name: outputs[name.replace("past_key_values", "present")] for name in self._cache}
        return outputs["logits"][:, -1]


def generate(model: Graph) -> Arrays:
    """Greedy decoding with a cache."""
    text = CachedText(model)
    logits = [text.extend(model.inputs["input_ids"])]
    while len(logits) < NEW_TOKENS:
        logits.append(text.extend(logits[-1].argmax(-1, keepdims=True)))
    return {"tokens": np.stack(logits).argmax(-1), "logits": np.stack(logits)}


def score_tokens(model: Graph) -> Arrays:
    """Decodes a given text. Left to choose, a quantised model would soon part from the float32 one."""
    text = CachedText(model)
    return {"logits": np.stack([text.extend(token[None]) for token in model.inputs["input_ids"].T])}


def detect_speech(model: Graph) -> Arrays:
    """Streams chunks of 32 ms, each with the end of the one before, and carries the state along."""
    chunk, context = 512, 64
    wave, state = model.inputs["input"], model.inputs["state"]
    probabilities = []
    for end in range(chunk + context, wave.shape[1], chunk):
        outputs = model.run(model.inputs | {"input": wave[:, end - chunk - context : end], "state": state})
        probability, state = outputs.values()
        probabilities.append(probability)
    return {"probabilities": np.stack(probabilities), "state": state}


@dataclass(frozen=True)
class Check:
    files: tuple[str, ...]
    job: Callable[..., Arrays] = run_once
    # For a quantised or half-precision model, the file that it was made from.
    original: tuple[str, ...] = ()
    # For a model that magnifies rounding errors, the same in separate stages, which are compared in its place.
    stages: tuple[str, ...] = ()

    @property
    def all_files(self) -> tuple[str, ...]:
        return self.files + self.original + self.stages


CHECKS = {
    "minilm": Check(("minilm",)),
    "minilm_int8": Check(("minilm_int8",), original=("minilm",)),
    "minilm_half": Check(("minilm_half",), original=("minilm",)),
    "vit": Check(("vit",)),
    "detr": Check(("detr",)),
    "whisper": Check(("whisper_encoder", "whisper_decoder"), translate),
    "t5": Check(("t5_encoder", "t5_decoder"), translate),
    "gpt2": Check(("gpt2",), generate),
    "wav2vec2": Check(("wav2vec2",)),
    "piper": Check(("piper",)),
    "kokoro": Check(("kokoro",), stages=("kokoro_stages",)),
    "kokoro_int8": Check(("kokoro_int8",), original=("kokoro_stages",), stages=("kokoro_int8_stages",)),
    "silero": Check(("silero",), detect_speech),
    "smollm2_q4": Check(("smollm2_q4",), score_tokens, original=("smollm2_float32",)),
}
