"""CPU time per period of the default classifier, beside the paper's CNN, on one thread.

    python benchmarks/classifier_speed.py

The authors' xApp runs one forward pass per UE. That is timed in PyTorch, as they run it, and in
sliceloop's own NumPy copy. The last column is that copy given all UEs at once.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

from dataclasses import replace

import numpy as np
import torch

from sliceloop.classify.base import Verdict
from sliceloop.classify.fit_windows import Cnn
from sliceloop.classify.load import load_classifier
from sliceloop.cli.common import print_table
from sliceloop.core.radio import Observation
from sliceloop.kpi.schema import MODEL_INPUTS
from sliceloop.papers.classifier.costs import period_seconds

SECONDS = 0.2


class TorchPerUe:
    """Untrained, which costs the same. Scaling and idle removal are left out, in its favour."""

    def __init__(self, window: int, ues: int) -> None:
        self.network = Cnn(window, len(MODEL_INPUTS), 4).eval()
        self.windows = np.zeros((ues, window, len(MODEL_INPUTS)), np.float32)

    @torch.inference_mode()
    def classify(self, observation: Observation, now: float) -> Verdict:
        self.windows[:, :-1] = self.windows[:, 1:]
        self.windows[:, -1] = observation.kpis[:, MODEL_INPUTS]
        outputs = [self.network(torch.from_numpy(window[None])) for window in self.windows]
        chances = torch.cat(outputs).exp().numpy()
        return Verdict(chances.argmax(axis=1), chances.max(axis=1))


class ShippedPerUe:
    def __init__(self, ues: int) -> None:
        self.classifiers = [load_classifier("cnn") for _ in range(ues)]

    def classify(self, observation: Observation, now: float) -> Verdict:
        verdicts = [
            classifier.classify(
                replace(observation, ues=observation.ues[:1], kpis=observation.kpis[i : i + 1]), now
            )
            for i, classifier in enumerate(self.classifiers)
        ]
        return Verdict(*map(np.concatenate, zip(*verdicts, strict=True)))


def main() -> None:
    rows = []
    for ues in (10, 1000):
        ours = period_seconds(load_classifier("default"), ues, SECONDS)
        peers = (TorchPerUe(32, ues), TorchPerUe(8, ues), ShippedPerUe(ues), load_classifier("cnn"))
        times = [period_seconds(peer, ues, SECONDS) for peer in peers]
        rows.append(
            [ues, f"{ours * 1e6:,.0f}", *(f"{t * 1e6:,.0f} ({t / ours:.0f}x)" for t in times)]
        )
    peers_named = ["PyTorch, T=32", "PyTorch, T=8", "NumPy, T=8", "NumPy, T=8, batched"]
    print_table(["UEs", "default, µs", *peers_named], rows)


if __name__ == "__main__":
    main()
