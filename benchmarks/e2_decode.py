"""Time from an E2 indication's bytes to the control request, and KPM decoding beside two peers.

One peer is asn1tools decoding every field, as oran-sc-ric's xApps do. The other is the C decoder
of xDevSM, if that is installed (``pip install xdevsm``).
That decoder prints a line per UE, so the results go to standard error:

    python benchmarks/e2_decode.py > /dev/null
"""

import ctypes
import importlib.util
import logging
import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np

from sliceloop.loop.controller import SliceController
from sliceloop.ran.e2 import asn, e2ap, kpm
from sliceloop.ran.e2.e2ap import Ie
from sliceloop.ran.e2.node import Node
from sliceloop.ran.e2.plant import E2Plant
from sliceloop.ran.ratios import NR_CELL, STANDARD_SST, Slicing

NAMES = ("DRB.UEThpDl", "DRB.UEThpUl", "RRU.PrbUsedDl")
REPEATS = 200


class Answering:
    """A link whose node accepts every request at once."""

    def __init__(self, plant: E2Plant) -> None:
        self.plant = plant

    def send(self, data: bytes) -> None:
        request = e2ap.decode(data)
        suffix = "Acknowledge" if request.name == "RICcontrolRequest" else "Response"
        self.plant.arrived(request.reply(request.name.replace("Request", suffix)))


def message(ues: int, seed: int) -> bytes:
    """Typed as OCUDU types them: real rates, and whole PRBs."""
    rates = np.random.default_rng(seed).exponential([900, 200], (ues, 2)).round().tolist()
    reports = (
        kpm.UeReport(("du", {"number": ue}), dict(zip(NAMES, (*pair, ue % 3), strict=True)))
        for ue, pair in enumerate(rates)
    )
    return kpm.write_reports(reports, kpm.Request(NAMES, b"", 1000))


def timed(work: Callable[[bytes], object], inputs: list[bytes], between=lambda: None) -> str:
    spans = []
    for data in inputs:
        start = time.process_time()
        work(data)
        spans.append(1000 * (time.process_time() - start))
        between()
    return "{:.2f} / {:.2f}".format(*np.percentile(spans[5:], [50, 99]))


def whole_loop(messages: list[bytes]) -> str:
    slices = [one.changed(snssai=STANDARD_SST[one.name]) for one in NR_CELL.slices]
    plant = E2Plant("gnb", NR_CELL.changed(slices=slices), Slicing(), "auto")
    plant.joined(Answering(plant), Node("gnb", {2: NAMES}, {4: [{}]}), afresh=True)
    plant.wait(0.1)
    for instance in (1, 2, 3):  # like OCUDU, so that one subscription remains
        plant.arrived(
            e2ap.request("RICindication", instance, 2, {Ie.INDICATION_MESSAGE: messages[0]})
        )
    plant.observe()
    plant.settle()
    controller = SliceController.named("default", "default", plant.capabilities, NR_CELL.period_ms)

    def step(data: bytes) -> None:
        plant.arrived(e2ap.decode(data))
        seen = plant.observe()
        plant.apply(controller.decide(seen, seen.time))

    indications = (
        e2ap.request("RICindication", 1, 2, {Ie.INDICATION_MESSAGE: m}) for m in messages
    )
    with plant:
        return timed(step, list(map(e2ap.encode, indications)), plant.settle)


def plain_asn1tools(data: bytes) -> dict:
    ues = asn.decode("KpmReports", asn.decode("KpmMessage", data)["body"])["ues"]
    return {
        ue["ue"][1]["number"]: {
            measurement["type"][1]: value
            for measurement, (_, value) in zip(
                ue["report"]["measurements"], ue["report"]["records"][0]["values"], strict=True
            )
        }
        for ue in ues
    }


def xdevsm(data: bytes) -> dict:
    from xdevsm.sm_framework.py_oran.kpm.KpmIndicationMsg import KpmIndMsgWrapper

    owner = KpmIndMsgWrapper((ctypes.c_uint8 * len(data)).from_buffer_copy(data))
    decoded, ues = owner.decode().data.frm_3, {}
    for ue in decoded.meas_report_per_ue[: decoded.ue_meas_report_lst_len]:
        report = ue.ind_msg_format_1
        infos = report.meas_info_lst[: report.meas_info_lst_len]
        items = report.meas_data_lst[0].meas_record_lst[: len(infos)]
        ues[ue.ue_meas_report_lst.union.gnb_du.gnb_cu_ue_f1ap] = {
            info.meas_type.value.name.to_bytes().decode(): (
                item.union.real_val if item.value.value else item.union.int_val
            )
            for info, item in zip(infos, items, strict=True)
        }
    return ues


def main() -> None:
    logging.disable(logging.WARNING)  # of UEs whose slice is unknown
    peers = [plain_asn1tools] + ([xdevsm] if importlib.util.find_spec("xdevsm") else [])
    show = partial(print, sep="\t", file=sys.stderr)
    show("Median / 99th percentile, ms of CPU")
    show("UEs", "bytes to control", "KPM decoding", *(peer.__name__ for peer in peers))
    for ues in (10, 100, 1000):
        messages = [message(ues, seed) for seed in range(REPEATS if ues < 1000 else 30)]
        ours = {ue: report.values for ue, report in kpm.read_reports(messages[0], NAMES).items()}
        if any(peer(messages[0]) != ours for peer in peers):
            raise SystemExit("the decoders disagree")
        decoders = [lambda data: kpm.read_reports(data, NAMES), *peers]
        show(ues, whole_loop(messages), *(timed(d, messages) for d in decoders))


if __name__ == "__main__":
    main()
