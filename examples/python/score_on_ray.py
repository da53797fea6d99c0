"""Scores a classifier over a labelled data set with Ray Data, on one machine or many."""

import argparse
from typing import Any

import numpy as np
import ray
from numpy.typing import NDArray

import tinfer

Batch = dict[str, NDArray[Any]]


class Scorer:
    """Each worker has one. The session arrives pickled, so a worker needs tinfer but not the model's file."""

    def __init__(self, session: tinfer.InferenceSession) -> None:
        self.session = session
        self.input_name = session.get_inputs()[0].name

    def __call__(self, batch: Batch) -> Batch:
        scores = self.session.run(None, {self.input_name: batch["x"]})[0]
        return {"right": (scores.argmax(axis=1) == batch["y"]).astype(np.int64)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data", help="an .npz with the inputs as x and their classes as y")
    parser.add_argument("--address", help="of a Ray cluster; 'local' starts one here")
    parser.add_argument("--workers", type=int, default=2, help="the most to use")
    parser.add_argument("--batch", type=int, default=64)
    arguments = parser.parse_args()

    ray.init(arguments.address, include_dashboard=False)
    with np.load(arguments.data) as data:
        rows = [{"x": x, "y": y} for x, y in zip(data["x"], data["y"], strict=True)]
    results = ray.data.from_items(rows).map_batches(
        Scorer,
        # Ray spreads the work, so each session keeps to its one CPU.
        fn_constructor_args=[tinfer.InferenceSession(arguments.model, threads=1)],
        num_cpus=1,
        compute=ray.data.ActorPoolStrategy(min_size=1, max_size=arguments.workers),
        batch_size=arguments.batch,
    )
    right = sum(int(batch["right"].sum()) for batch in results.iter_batches())
    print(f"{right} of {len(rows)} right ({right / len(rows):.1%})")


if __name__ == "__main__":
    main()
