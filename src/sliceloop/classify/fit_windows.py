"""Trains TRACTOR+'s CNN and Transformer (sections 4.1 and 4.2), on a GPU if there is one."""

import math
from collections.abc import Sequence

import numpy as np

from sliceloop.classify.model import Card
from sliceloop.classify.recipes import WindowRecipe
from sliceloop.classify.recording import Examples, balanced_draw, idle_rows
from sliceloop.classify.windows import (
    ENCODER_LAYERS,
    KERNEL_ROWS,
    Scaling,
    WindowModel,
    WindowTable,
)
from sliceloop.core.arrays import Ints
from sliceloop.core.slices import UNKNOWN
from sliceloop.kpi.schema import NAMES
from sliceloop.system.extras import needs_extra
from sliceloop.system.signals import Progress, no_progress

with needs_extra("train"):
    import torch
    from torch import Tensor, nn

_KERNELS = 20
_LEAST_RATE = 1e-5
_PLATEAU_EPOCHS = 2
_STOP_EPOCHS = 8
_VALIDATION_BLOCK = 64
_VALIDATION_EVERY = 10


class Cnn(nn.Module):
    """A 4 x 1 convolution is one small dense layer, applied to every 4 rows of every KPI."""

    def __init__(self, window: int, kpis: int, classes: int) -> None:
        super().__init__()
        self.kernels = nn.Linear(KERNEL_ROWS, _KERNELS)
        self.hidden = nn.Linear((window - KERNEL_ROWS + 1) * kpis * _KERNELS, 512)
        self.output = nn.Linear(512, classes)

    def forward(self, windows: Tensor) -> Tensor:
        patterns = self.kernels(windows.unfold(1, KERNEL_ROWS, 1)).relu_().flatten(1)
        return torch.log_softmax(self.output(self.hidden(patterns).relu_()), dim=1)


class Transformer(nn.Module):
    """As the authors released it: one head, 2,048 feed-forward units, no positional encoding."""

    def __init__(self, window: int, kpis: int, classes: int) -> None:
        super().__init__()
        layers = (
            nn.TransformerEncoderLayer(kpis, 1, 2048, 0.0, torch.relu_, batch_first=True)
            for _ in range(ENCODER_LAYERS)
        )
        self.encoders = nn.Sequential(*layers)
        self.hidden = nn.Linear(window * kpis, 256)
        self.dropout = nn.Dropout(0.2)
        self.output = nn.Linear(256, classes)

    def forward(self, windows: Tensor) -> Tensor:
        hidden = self.hidden(self.encoders(windows).flatten(1)).relu_()
        return torch.log_softmax(self.output(self.dropout(hidden)), dim=1)


NETWORKS = {"cnn": Cnn, "transformer": Transformer}


@torch.random.fork_rng([])  # the caller's random numbers stay as they were
def fit_windows(
    examples: Examples,
    kpis: Sequence[str],
    period_ms: int,
    recipe: WindowRecipe,
    progress: Progress = no_progress,
) -> WindowModel:
    """Adam on balanced classes, with the rate cut tenfold at each plateau, and early stopping.

    Every tenth block of rows is kept for validation. A budget may end before a plateau comes,
    so the last fifth of the epochs runs at a cut rate in any case.
    """
    values = examples.kpis[:, [NAMES.index(name) for name in kpis]]
    scaling = Scaling.fit(values[examples.labels != UNKNOWN])
    table = WindowTable(scaling(values), examples.fresh, recipe.window)
    training, validation = _split(examples, recipe.window)
    classes = np.unique(examples.labels[training])
    targets = np.searchsorted(classes, examples.labels)
    random = np.random.default_rng(recipe.seed)
    validation = balanced_draw(validation, targets, max(256, recipe.epoch_windows // 4), random)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.manual_seed(recipe.seed)
    network = NETWORKS[recipe.kind](recipe.window, len(kpis), len(classes)).to(device)
    optimiser = torch.optim.Adam(network.parameters(), recipe.rate, fused=True)
    plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(
        optimiser, factor=0.1, patience=_PLATEAU_EPOCHS, min_lr=_LEAST_RATE
    )

    def loss(rows: Ints) -> Tensor:
        windows, wanted = (torch.from_numpy(a).to(device) for a in (table[rows], targets[rows]))
        return nn.functional.nll_loss(network(windows), wanted)

    def batches(rows: Ints) -> list[Ints]:
        return np.array_split(rows, math.ceil(len(rows) / recipe.batch))

    least, best_epoch, weights = math.inf, 0, {}
    torch.set_flush_denormal(True)  # Adam's moments of dead units would slow a CPU severalfold
    try:
        for epoch in range(recipe.epochs):
            if epoch >= 0.8 * recipe.epochs:
                group = optimiser.param_groups[0]
                group["lr"] = min(group["lr"], recipe.rate / 10)
            network.train()
            for rows in batches(balanced_draw(training, targets, recipe.epoch_windows, random)):
                optimiser.zero_grad()
                torch.autograd.backward(loss(rows))
                optimiser.step()
            network.eval()
            with torch.no_grad():
                checked = float(np.mean([loss(rows).item() for rows in batches(validation)]))
            plateau.step(checked)
            progress(epoch + 1, recipe.epochs)
            if checked < least:
                least, best_epoch = checked, epoch
                weights = {k: v.cpu().numpy().copy() for k, v in network.state_dict().items()}
            elif epoch - best_epoch >= _STOP_EPOCHS:
                break
    finally:
        torch.set_flush_denormal(False)
    record = {"windows_seen": (epoch + 1) * recipe.epoch_windows, "validation_loss": least}
    card = Card(
        tuple(kpis),
        period_ms,
        tuple(examples.classes[c] for c in classes),
        recipe.model_dump() | record,
    )
    return WindowModel(card, recipe.kind, recipe.window, scaling, weights)


def _split(examples: Examples, window: int) -> tuple[Ints, Ints]:
    """Training and validation rows, without long silences unless a class has only those."""
    labelled = np.flatnonzero(examples.labels != UNKNOWN)
    busy = WindowTable(~idle_rows(examples.kpis), examples.fresh, max(window, 16))
    useful = busy[labelled].any(axis=1)
    labels = examples.labels[labelled]
    rows = labelled[useful | ~np.isin(labels, labels[useful])]
    aside = np.arange(len(rows)) // _VALIDATION_BLOCK % _VALIDATION_EVERY == _VALIDATION_EVERY - 1
    return rows[~aside], rows[aside] if aside.any() else rows
