"""How each kind of model is trained."""

from collections.abc import Collection, Iterable
from typing import Literal

from pydantic import Field, PositiveInt

from sliceloop.classify.windows import ARCHITECTURES, KERNEL_ROWS, Architecture
from sliceloop.core.config import Config
from sliceloop.core.errors import unknown

#: The values of T in TRACTOR+ figures 5 to 7.
PAPER_WINDOWS = (4, 8, 16, 32, 64)

#: ``quick`` shows that things work, ``full`` is what the published figures use, and ``paper`` is
#: the authors' 350 epochs of 111,600 windows, which wants a GPU.
Budget = Literal["quick", "full", "paper"]

LEAST_STEPS = 20

_FULL_WINDOWS = {"cnn": 160_000, "transformer": 44_000}


class WindowRecipe(Config):
    """The paper's CNN or Transformer.

    Attributes:
        window: T, in rows.
        epochs: The most to run; training stops early once validation loss stops falling.
        epoch_windows: Windows drawn per epoch, equally from each class.
        rate: Adam's first learning rate.
    """

    kind: Architecture
    window: int = Field(ge=KERNEL_ROWS, le=256)
    epochs: int = Field(ge=1)
    epoch_windows: int = Field(ge=1)
    batch: int = Field(ge=1)
    rate: float = Field(gt=0)
    seed: int = Field(default=0, ge=0)

    @property
    def name(self) -> str:
        return f"{self.kind}-{self.window}"


def window_recipe(
    kind: Architecture, window: int = 16, budget: Budget = "full", seed: int = 0
) -> WindowRecipe:
    """Longer windows cost more, so above T = 16 the CPU budgets draw fewer, as 1 / √T."""
    windows = _FULL_WINDOWS[kind] * (16 / max(window, 16)) ** 0.5
    epochs, epoch_windows = {
        "quick": (5, round(windows / 200)),
        "full": (20, round(windows / 20)),
        "paper": (350, 111_600),
    }[budget]
    batch, rate = 128, 1e-3
    if kind == "transformer":  # in a short run, the paper's 1e-2 ends at a higher loss
        batch, rate = (128, 1e-2) if budget == "paper" else (32, 1e-3)
    return WindowRecipe(
        kind=kind,
        window=window,
        epochs=epochs,
        epoch_windows=epoch_windows,
        batch=batch,
        rate=rate,
        seed=seed,
    )


class StreamRecipe(Config):
    """The ``default`` model.

    Attributes:
        spliced_rows: Rows of spliced and varied logs to make, of which a share is sampled. With
            none, training uses the recordings just as they are labelled.
        whole_rows: About how many rows of the unspliced real recordings to train on.
        steps: Of the optimiser.
        noise: Added to the standardised features in training.
        embb_weight: How much more often eMBB rows are sampled, since new eMBB traffic differs most
            from the captures at hand.
        test_flows: Flows of test traffic to simulate. With none, the model never says unknown.
        unknown_weight: How often their rows are sampled, against those of a class.
        patience_s: The hysteresis; see ``StreamModel``.
        calibration_folds: Confidence is fitted on this many inner folds of the training groups.
    """

    kind: Literal["default"] = "default"
    spliced_rows: int = Field(default=2_000_000, ge=0)
    whole_rows: int = Field(default=100_000, ge=1)
    hidden: tuple[PositiveInt, PositiveInt] = (128, 32)
    steps: int = Field(default=1200, ge=LEAST_STEPS)
    noise: float = Field(default=0.2, ge=0)
    dropout: float = Field(default=0.3, ge=0, lt=1)
    embb_weight: float = Field(default=2.5, gt=0)
    test_flows: int = Field(default=750, ge=0)
    unknown_weight: float = Field(default=0.6, gt=0)
    patience_s: float = Field(default=0.4, ge=0)
    calibration_folds: int = Field(default=3, ge=0)
    seed: int = Field(default=0, ge=0)

    @property
    def name(self) -> str:
        return self.kind

    def plain(self) -> "StreamRecipe":
        """Trained as the paper trains its networks: on the logs alone, and to convergence."""
        return self.changed(
            spliced_rows=0,
            whole_rows=400_000,
            steps=16 * self.steps,
            noise=0,
            dropout=0,
            embb_weight=1,
            test_flows=0,
            calibration_folds=0,
        )


Recipe = StreamRecipe | WindowRecipe


def stream_recipe(budget: Budget = "full", seed: int = 0) -> StreamRecipe:
    if budget == "quick":
        return StreamRecipe(
            spliced_rows=200_000,
            whole_rows=20_000,
            steps=250,
            test_flows=60,
            calibration_folds=0,
            seed=seed,
        )
    return StreamRecipe(seed=seed)


def make_recipes(
    kinds: Iterable[str], windows: Collection[int], budget: Budget = "full", seed: int = 0
) -> list[Recipe]:
    """A recipe for ``default``, and one for each window of ``cnn`` and ``transformer``."""
    recipes: list[Recipe] = []
    for kind in dict.fromkeys(map(str, kinds)):
        if kind in ARCHITECTURES:
            recipes += [window_recipe(kind, window, budget, seed) for window in sorted({*windows})]
        elif kind == "default":
            recipes.append(stream_recipe(budget, seed))
        else:
            raise unknown("model", kind, ["default", *ARCHITECTURES])
    return recipes
