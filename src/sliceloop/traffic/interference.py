"""RF interferers: what they are, and their baseband samples (TRACTOR+ section 3.2)."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from sliceloop.core.arrays import Array
from sliceloop.core.config import Config
from sliceloop.core.errors import UserError
from sliceloop.traffic.sigmf import open_samples, pair, write_sigmf

Waveform = Literal["tone", "square", "chirp", "noise", "samples"]

MAX_SAMPLES = 1 << 30
_BLOCK = 1 << 18


class Interferer(Config):
    """One interferer, for a lab's radio and for the twin alike.

    Attributes:
        waveform: What it sends.
        link: The link that it disturbs in the twin.
        power_db: Its power while on, relative to the wanted signal's over the whole carrier. Only
            the twin uses it; on a radio, the transmit gain sets the power.
        offset_hz: From the carrier's centre: a tone's frequency, a square wave's fundamental, or
            the middle of the band of the others. By default 1 MHz for the first two, else zero.
        bandwidth_hz: The band that a chirp sweeps or noise fills.
        sweep_ms: The time of one upward sweep of a chirp.
        pulse_ms: The period of its pulses.
        duty: The share of every ``pulse_ms`` for which it is on.
        samples: For the ``samples`` waveform: a SigMF recording or archive of any sample type, a
            complex ``.npy`` array or raw ``.cf32``, played in a loop.
        sample_rate_hz: By default a SigMF recording's own, and else 15.36 MHz, as for 50 PRBs.
        start_s: When it comes on in the twin.
        stop_s: When it goes off there, if ever.
        seed: Fixes its noise.
    """

    waveform: Waveform = "noise"
    link: Literal["uplink", "downlink"] = "downlink"
    power_db: float = Field(default=-6, ge=-100, le=100)
    offset_hz: float | None = None
    bandwidth_hz: float = Field(default=9e6, ge=1e3)
    sweep_ms: float = Field(default=10, ge=0.01, le=200)
    pulse_ms: float = Field(default=10, ge=0.01, le=200)
    duty: float = Field(default=1, gt=0, le=1)
    samples: Path | None = None
    sample_rate_hz: float | None = Field(default=None, ge=1e5, le=125e6)
    start_s: float = Field(default=0, ge=0)
    stop_s: float | None = None
    seed: int = Field(default=0, ge=0)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.waveform == "samples") != (self.samples is not None):
            raise ValueError("the waveform samples, and no other, takes a file of samples")
        if self.stop_s is not None and self.stop_s <= self.start_s:
            raise ValueError("stop_s must come after start_s")
        if self.samples is None and max(map(abs, self.band_hz)) > self.rate_hz / 2:
            raise ValueError(
                f"the waveform reaches past {self.rate_hz / 2:g} Hz from the centre, which is "
                "half the sample rate; narrow it or raise the rate"
            )
        if self.waveform == "square" and not self.centre_hz:
            raise ValueError("a square wave needs an offset other than zero")
        return self

    @classmethod
    def parse(cls, text: str) -> "Interferer":
        """Read ``WAVEFORM[,KEY=VALUE...]``, as in ``chirp,link=uplink,power_db=0``."""
        waveform, *settings = (part.strip() for part in text.split(","))
        if not all("=" in setting for setting in settings):
            raise UserError(f"{text!r} is no interferer; write it as chirp,link=uplink,power_db=0")
        pairs = (setting.split("=", 1) for setting in settings)
        values: dict[str, Any] = {key.strip().replace("-", "_"): value for key, value in pairs}
        values["waveform"] = waveform
        return cls(**values)

    @property
    def rate_hz(self) -> float:
        recorded = open_samples(self.samples)[1] if self.samples else None
        return self.sample_rate_hz or recorded or 15.36e6

    @property
    def centre_hz(self) -> float:
        if self.offset_hz is None:
            return 1e6 if self.waveform in ("tone", "square") else 0.0
        return self.offset_hz

    @property
    def band_hz(self) -> tuple[float, float]:
        """The lowest and highest frequency of its main energy, from the carrier's centre."""
        centre = self.centre_hz
        if self.waveform == "square":
            return -abs(centre), abs(centre)
        width = {"tone": 0, "samples": self.rate_hz}.get(self.waveform, self.bandwidth_hz)
        return centre - width / 2, centre + width / 2

    def blocks(self, seconds: float) -> Iterator[Array]:
        """Its first ``seconds`` as complex64, a block at a time, with unit power while on."""
        rate = self.rate_hz
        total, rng = round(seconds * rate), np.random.default_rng(self.seed)
        recorded = _normalised(self.samples) if self.samples else None
        for start in range(0, total, _BLOCK):
            index = np.arange(start, min(start + _BLOCK, total))
            times = index / rate
            if recorded is not None:
                wave = recorded[0][index % len(recorded[0])] * recorded[1]
            else:
                wave = self._baseband(times, rng)
            if self.waveform != "square" and self.centre_hz:
                wave = wave * _phasor(self.centre_hz * times)
            if self.duty < 1:
                wave = wave * ((index * 1000 / rate / self.pulse_ms) % 1 < self.duty)
            yield wave.astype(np.complex64, copy=False)

    def write(
        self, path: Path | str, seconds: float, carrier_hz: float | None = None, force: bool = False
    ) -> tuple[Path, Path]:
        """Write a SigMF recording, and give its data and metadata files."""
        if not 1 <= seconds * self.rate_hz <= MAX_SAMPLES:
            raise UserError(
                f"{seconds:g} s is not between 1 and {MAX_SAMPLES:,} samples; "
                "write a short recording and let the radio repeat it"
            )
        low, high = (edge + (carrier_hz or 0) for edge in self.band_hz)
        notes = {
            "core:label": self.waveform,
            "core:comment": self.model_dump_json(exclude={"samples", "power_db"}),
            "core:freq_lower_edge": low,
            "core:freq_upper_edge": high,
        }
        inputs = [self.samples, *pair(self.samples)] if self.samples else []
        return write_sigmf(
            Path(path), lambda: self.blocks(seconds), self.rate_hz, notes, carrier_hz, force, inputs
        )

    def _baseband(self, times: Array, rng: np.random.Generator) -> Array:
        if self.waveform == "square":
            return np.where(times * self.centre_hz % 1 < 0.5, 1.0, -1.0)
        if self.waveform == "chirp":
            sweep = self.sweep_ms / 1000
            elapsed = times % sweep
            return _phasor(self.bandwidth_hz / 2 * elapsed * (elapsed / sweep - 1))
        if self.waveform == "noise":
            inside = np.abs(np.fft.fftfreq(_BLOCK, 1 / self.rate_hz)) <= self.bandwidth_hz / 2
            spectrum = rng.standard_normal(2 * _BLOCK).view(np.complex128) * inside
            return np.fft.ifft(spectrum)[: len(times)] * (_BLOCK / math.sqrt(2 * inside.sum()))
        return np.ones(len(times))


def _normalised(path: Path) -> tuple[Array, float]:
    """A user's samples, and the gain that gives them unit power."""
    samples = open_samples(path)[0]
    parts = (samples[start : start + _BLOCK] for start in range(0, len(samples), _BLOCK))
    energy = sum(float(np.square(np.abs(part), dtype=np.float64).sum()) for part in parts)
    if not 0 < energy < math.inf:
        raise UserError(f"{path}: its samples are all zero or not finite; check the sample format")
    return samples, math.sqrt(len(samples) / energy)


def _phasor(turns: Array) -> Array:
    """Whole turns are removed first, so that single precision, which is far faster, suffices."""
    angles = (2 * np.pi * (turns - np.rint(turns))).astype(np.float32)
    return np.asarray(np.cos(angles) + 1j * np.sin(angles))
