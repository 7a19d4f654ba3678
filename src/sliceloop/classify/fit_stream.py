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
    UNLIKE,
    Examples,
    Recording,
    busy_within,
    merged,
    preferably_real,
)
from sliceloop.classify.splice import IDLE_ODDS, Splicer
from sliceloop.classify.stream import StreamModel
from sliceloop.core.arrays import Array, Bools, Floats, Ints
from sliceloop.core.slices import CTRL, EMBB, MMTC, UNKNOWN, UNKNOWN_NAME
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
#: After this long a silence, traffic of these labels has ended.
_SILENCE_MS = {EMBB: 90_000, UNLIKE: 8_000}


def fit_stream(
    recordings: Sequence[Recording],
    labels: Sequence[Ints],
    kpis: Collection[str],
    recipe: StreamRecipe,
    unlike: Sequence[Recording] = (),
) -> StreamModel:
    """Fit the network, which learns to call ``unlike`` unknown. Its confidence is uncalibrated."""
    features, first = FeatureSet.of(kpis), recordings[0]
    random = np.random.default_rng(recipe.seed)
    parts = []
    for examples, weights in _examples(recordings, labels, unlike, recipe, random):
        wanted = merged(examples.labels)
        for label, silence_ms in _SILENCE_MS.items() if recipe.spliced_rows else ():
            wanted[(wanted == label) & _silent(examples, first.rows_in(silence_ms))] = MMTC
        weights *= np.where(busy_within(examples.kpis, first.rows_in(ACTIVE_MS)), 1, _IDLE_WEIGHT)
        keep = (wanted != UNKNOWN) & (random.random(len(weights)) < weights)
        extracted = features.extract(examples.kpis, examples.fresh, keep, first.period_ms)
        parts.append((extracted, wanted[keep], np.maximum(weights[keep], 1)))
    inputs, wanted, weights = map(np.concatenate, zip(*parts, strict=True))
    parts.clear()
    # A new UE starts at the first output, so that is the one for background traffic or silence.
    outputs = list(dict.fromkeys([MMTC, *np.roll(np.unique(wanted), -(UNLIKE in wanted)).tolist()]))
    targets = np.argmax(wanted[:, None] == outputs, axis=1)
    odds = weights / np.bincount(targets, weights)[targets]
    odds[wanted == EMBB] *= recipe.embb_weight
    odds[wanted == UNLIKE] *= recipe.unknown_weight
    batches = random.choice(len(odds), (recipe.steps, _BATCH), p=odds / odds.sum())
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # Batches this small are slower on several threads.
    try:
        with torch.random.fork_rng([]):
            layers = _fit_network(inputs, targets, batches, recipe)
    finally:
        torch.set_num_threads(threads)
    if all(one.label != MMTC for one in recordings):
        outputs[0] = CTRL
    classes = tuple(first.classes[index] for index in sorted({*outputs, CTRL} - {UNLIKE}))
    card = Card(features.kpis, first.period_ms, classes, recipe.model_dump())
    names = tuple(UNKNOWN_NAME if index == UNLIKE else first.classes[index] for index in outputs)
    return StreamModel(card, features, layers, names, recipe.patience_s)


def _examples(
    recordings: Sequence[Recording],
    labels: Sequence[Ints],
    unlike: Sequence[Recording],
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
        weights = np.full(len(its_labels), share * (IDLE_ODDS if recording.label == CTRL else 1))
        yield Examples(recording.kpis, recording.fresh, its_labels), weights
    labels = [*labels, *(np.full(len(one), UNLIKE) for one in unlike)]
    splicer = Splicer([*recordings, *unlike], labels, random)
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
    widths = (len(mean), *recipe.hidden, int(targets.max()) + 1)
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
