"""The terms that pages use, each explained at the foot of a page that has it."""

import re

_TERMS = {
    "SLA": "Service-level agreement: the rate or the deadline that a slice is promised",
    "Best effort": "The slices that have no SLA",
    "UE": "User equipment: a phone or another device",
    "KPI": "Key performance indicator: a value that the base station reports for each UE",
    "PRB": "Physical resource block: the unit in which a cell's spectrum is shared",
    "RBG": "Resource block group: a few PRBs, the step in which hard slices are sized",
    "CQI": "Channel quality indicator, from 1 (worst) to 15 (best)",
    "eMBB": "Enhanced mobile broadband: video and downloads",
    "URLLC": "Ultra-reliable low-latency communication: calls and other urgent traffic",
    "mMTC": "Massive machine-type communication: small background traffic",
    "ctrl": "The class of a UE that sends only control traffic",
    "Score": "TRACTOR+'s measure of a slice, from 0 to 1. Dropping packets can raise it",
    "p99": "The value that 99% stay under; p50 is the median",
    "β": "The share of traffic sent in seconds when the user plane's CPU limit degraded it",
    "millicore": "A thousandth of a CPU core",
    "CV": "Coefficient of variation: the standard deviation over the mean",
    "±": "Half a 95% interval. A paired difference that is smaller is within the noise",
}


def terms_in(text: str) -> list[tuple[str, str]]:
    return [
        (term, meaning)
        for term, meaning in _TERMS.items()
        if re.search(rf"(?<![a-z]){term}s?(?![a-z])", text, re.IGNORECASE)
    ]
