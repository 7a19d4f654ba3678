"""Trains the ``default`` model on whole recordings and on spliced ones."""

from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise

import numpy as np

from sliceloop.classify.features import FeatureSet
from sliceloop.classify.model import Card
from sliceloop.classify.recipes import StreamRecipe
from sliceloop.classify.recording import (
    ACTIVE_MS,
    KEEP_ALIVE_MBPS,
    Examples,
    Recording,
    busy_within,
    preferably_real,
)
from sliceloop.classify.splice import CLASS_ODDS, Splicer
from sliceloop.classify.stream import StreamModel
from sliceloop.core.arrays import Array, Bools, Floats, Ints
from sliceloop.core.slices import CLASSES, CTRL, EMBB, MMTC, SLICE_OF_CLASS, SLICES, UNKNOWN
from sliceloop.kpi.schema import Kpi
from sliceloop.system.extras import needs_extra

with needs_extra("train"):
    import torch
    from torch import nn

_BATCH = 256
_RATE = 5e-3
_WEIGHT_DECAY = 0.05
_CHUNK_ROWS = 50_000
_SPLICED_SHARE = 0.11
_IDLE_WEIGHT = 0.25
_SILENCE_MS = 90_000
_NEVER = -1e4


def fit_stream(
    recordings: Sequence[Recording],
    labels: Sequence[Ints],
    kpis: Collection[str],
    recipe: StreamRecipe,
) -> StreamModel:
    """Fit the network. Its confidence is left uncalibrated."""
    features, first = FeatureSet.of(kpis), recordings[0]
    random = np.random.default_rng(recipe.seed)
    parts = []
    for examples, weights in _examples(recordings, labels, recipe, random):
        slices = np.take(SLICE_OF_CLASS, examples.labels)
        if recipe.spliced_rows:
            slices[(slices == EMBB) & _silent(examples, first.rows_in(_SILENCE_MS))] = MMTC
        weights *= np.where(busy_within(examples.kpis, first.rows_in(ACTIVE_MS)), 1, _IDLE_WEIGHT)
        keep = (examples.labels != UNKNOWN) & (random.random(len(weights)) < weights)
        extracted = features.extract(examples.kpis, examples.fresh, keep, first.period_ms)
        parts.append((extracted, slices[keep], np.maximum(weights[keep], 1)))
    inputs, slices, weights = map(np.concatenate, zip(*parts, strict=True))
    parts.clear()
    odds = weights / np.bincount(slices, weights)[slices]
    odds[slices == EMBB] *= recipe.embb_weight
    batches = random.choice(len(odds), (recipe.steps, _BATCH), p=odds / odds.sum())
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # Batches this small are slower on several threads.
    try:
        with torch.random.fork_rng([]):
            layers = _fit_network(inputs, slices, batches, recipe)
    finally:
        torch.set_num_threads(threads)
    trained = [int(index) for index in np.unique(slices)]
    layers[-1][-1, [index for index in range(len(SLICES)) if index not in trained]] = _NEVER
    classes = tuple(CLASSES[index] for index in sorted({*trained, MMTC, CTRL}))
    card = Card(features.kpis, first.period_ms, classes, recipe.model_dump())
    return StreamModel(card, features, layers, recipe.patience_s)


def _examples(
    recordings: Sequence[Recording],
    labels: Sequence[Ints],
    recipe: StreamRecipe,
    random: np.random.Generator,
) -> Iterator[tuple[Examples, Floats]]:
    """Runs of rows, a piece at a time, with how many times each row should be sampled."""
    real = preferably_real(recordings)
    share, labels_of = (
        recipe.whole_rows / sum(map(len, real)),
        dict(zip(recordings, labels, strict=True)),
    )
    for recording in real:
        its_labels = labels_of[recording]
        weights = np.full(len(its_labels), share * CLASS_ODDS[recording.label])
        yield Examples(recording.kpis, recording.fresh, its_labels), weights
    splicer = Splicer(recordings, labels, random)
    for start in range(0, recipe.spliced_rows, _CHUNK_ROWS):
        examples, weights = splicer.draw(min(_CHUNK_ROWS, recipe.spliced_rows - start))
        yield examples, weights * _SPLICED_SHARE


def _silent(examples: Examples, rows: int) -> Bools:
    """Rows with nothing but keep-alives for that long, or since their run began."""
    busy = (examples.kpis[:, [Kpi.TX_BRATE, Kpi.RX_BRATE]] > KEEP_ALIVE_MBPS).any(axis=1)
    index = np.arange(len(examples.kpis))
    last_busy = np.maximum.accumulate(np.where(busy, index, -1))
    start = np.maximum.accumulate(np.where(examples.fresh, index, 0))
    return np.asarray(last_busy < np.maximum(start, index - rows))


def _fit_network(
    inputs: Array, targets: Ints, batches: Ints, recipe: StreamRecipe
) -> tuple[Array, ...]:
    """AdamW over one cycle. The standardisation is folded into the first layer."""
    mean, deviation = inputs.mean(axis=0), inputs.std(axis=0) + 0.02
    inputs -= mean
    inputs /= deviation
    table, classes = torch.from_numpy(inputs), torch.from_numpy(targets)
    torch.manual_seed(recipe.seed)
    widths = (len(mean), *recipe.hidden, len(SLICES))
    first, second, last = dense = [nn.Linear(a, b) for a, b in pairwise(widths)]
    network = nn.Sequential(first, nn.ReLU(), nn.Dropout(recipe.dropout), second, nn.ReLU(), last)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=_WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _RATE, recipe.steps, pct_start=0.1)
    for rows in torch.from_numpy(batches):
        batch = table[rows]
        if recipe.noise:
            batch += recipe.noise * torch.randn_like(batch)
        optimiser.zero_grad()
        torch.autograd.backward(nn.functional.cross_entropy(network(batch), classes[rows]))
        optimiser.step()
        schedule.step()
    layers = [torch.vstack((one.weight.T, one.bias)).detach().numpy() for one in dense]
    layers[0][:-1] /= deviation[:, None]
    layers[0][-1] -= mean @ layers[0][:-1]
    return tuple(np.ascontiguousarray(layer) for layer in layers)
