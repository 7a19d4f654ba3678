"""The terms that pages use, each explained at the foot of a page that has it."""

import re

_TERMS = {
    "SLA": "Service-level agreement: the rate or the deadline that a slice is promised",
    "Best effort": "The slices that have no SLA. Their rate is that of both links together",
    "Arm": "One of the things being compared: a policy, or a set of controllers",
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
    "Unserved": "The share of the demand that the user plane did not carry",
    "Stalls": "The share of viewers' playing time that was lost to waiting",
    "Throttled": "The share of the kernel's CPU periods in which the limit was reached",
    "Accuracy": "The mean over the classes of their recall: the share of active rows called right",
    "In-call": "The same, but a call's log counts only while the call is up",
    "Moves/min": "Changes of class for each UE and minute",
    "Recognise": "The median time until a new call is called URLLC. Release is the way back",
    "Tuple": "The numbers of mMTC, URLLC and eMBB UEs in a trial",
    "Bellman error": "How far a policy's values are from fitting held-out trials. Less is better",
    "KS distance": "The widest gap between two distributions, from 0 (alike) to 1",
    "CV": "Coefficient of variation: the standard deviation over the mean",
    "±": "Half a 95% interval. A paired difference that is smaller is within the noise",
}


def terms_in(text: str) -> list[tuple[str, str]]:
    return [
        (term, meaning)
        for term, meaning in _TERMS.items()
        if re.search(rf"(?<![a-z]){term}s?(?![a-z])", text, re.IGNORECASE)
    ]
