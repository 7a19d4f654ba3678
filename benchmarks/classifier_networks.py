"""TRACTOR+'s networks on the folds of ``sliceloop classifier study``, at each training budget.

    python benchmarks/classifier_networks.py $DATA WORK cnn|transformer [--paper] [--windows T ...]

--paper adds the paper's own budget, which wants a GPU. Its rate may be too high for its
Transformer, so that is also trained at a tenth of it. A process runs on each core, and WORK keeps
their results.
"""

import argparse
import multiprocessing
from functools import cache
from itertools import product
from pathlib import Path

import loky
import torch
from classifier_default import SCORES, show
from threadpoolctl import threadpool_limits

from sliceloop.classify.recipes import PAPER_WINDOWS, window_recipe
from sliceloop.experiment.classifier.corpus import Corpus
from sliceloop.experiment.classifier.outcomes import network_outcomes
from sliceloop.experiment.classifier.scores import mean
from sliceloop.papers.classifier.study import network_result, network_splits
from sliceloop.papers.classifier.tractor import logged

TITLES = {"recordings": "Days held out", "paper": "The paper's split"}


def recipes(kind, windows, paper):
    for window in sorted(windows, reverse=True):
        yield f"T = {window}, full", window_recipe(kind, window)
        longer = window_recipe(kind, window, "paper")
        if paper:
            yield f"T = {window}, paper", longer
        if paper and kind == "transformer":
            yield f"T = {window}, paper at rate 0.001", longer.changed(rate=0.001)


@cache
def load(data):
    real = Corpus.of(logged(data))
    return network_splits(real), real.kpis


def train(data, work, split, number, recipe):
    splits, kpis = load(data)
    with threadpool_limits(1):
        network_outcomes(splits[split][number], kpis, recipe, work)


def main(data, work, **chosen):
    (splits, kpis), named = load(data), dict(recipes(**chosen))
    folds = [(split, number) for split in splits for number in range(len(splits[split]))]
    jobs = [(data, work, *fold, recipe) for recipe, fold in product(named.values(), folds)]
    with multiprocessing.get_context("spawn").Pool(loky.cpu_count()) as pool:
        pool.starmap(train, sorted(jobs, key=lambda job: -job[-1].epochs), chunksize=1)
    device = torch.cuda.get_device_name() if torch.cuda.is_available() else "the CPU"
    print(f"Trained on {device}. The last two columns are the paper's measures.")
    for split, folds in splits.items():
        rows = {name: network_result(folds, kpis, recipe, work) for name, recipe in named.items()}
        for row in rows.values():
            row.update(all_windows=mean(row["all_windows"]), itr=mean(row["itr"]))
        show(TITLES[split], rows, ("windows_seen", *SCORES[:3], "all_windows", "itr"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("kind", choices=("cnn", "transformer"))
    parser.add_argument("--paper", action="store_true")
    parser.add_argument("--windows", type=int, nargs="+", default=PAPER_WINDOWS)
    main(**vars(parser.parse_args()))
