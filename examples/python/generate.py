"""Continues a text greedily: `generate.py MODEL TOKENIZER.json TEXT [COUNT]`. It needs the `tokenizers` package."""

import sys
from collections.abc import Iterator
from itertools import islice

import numpy as np
from tokenizers import Tokenizer

import tinfer


def generate(session: tinfer.InferenceSession, tokens: list[int]) -> Iterator[int]:
    decoder = tinfer.StatefulSession(session)  # It keeps the cache, so each run takes only the new tokens.
    names = {argument.name for argument in session.get_inputs()}
    seen = 0
    while True:
        total = seen + len(tokens)
        offered = {"input_ids": tokens, "position_ids": np.arange(seen, total), "attention_mask": np.ones(total)}
        feed = {name: np.array([row], np.int64) for name, row in offered.items() if name in names}
        (logits,) = decoder.run(["logits"], feed)
        seen, tokens = total, [int(logits[0, -1].argmax())]
        yield tokens[0]


def main(model: str, tokenizer_file: str, text: str, count: str = "40") -> None:
    tokenizer = Tokenizer.from_file(tokenizer_file)
    prompt = tokenizer.encode(text).ids
    generated = islice(generate(tinfer.InferenceSession(model), prompt), int(count))
    print(tokenizer.decode([*prompt, *generated]))


if __name__ == "__main__":
    main(*sys.argv[1:])
