"""Classifies one image: `classify.py MODEL IMAGE.npy LABELS.txt`."""

import sys
from pathlib import Path

import numpy as np

import tinfer


def main(model: str, image: str, labels: str) -> None:
    session = tinfer.InferenceSession(model, threads=2)
    (argument,) = session.get_inputs()
    print(f"{argument.name}: {argument.type} {argument.shape}")

    (scores,) = session.run(None, {argument.name: np.load(image)})
    best = scores[0].argmax()
    print(f"{Path(labels).read_text().splitlines()[best]}: {scores[0, best]:.1%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
