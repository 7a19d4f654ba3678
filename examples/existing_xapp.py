"""Calls sliceloop's controller from the KPM callback of an xApp on srsRAN's oran-sc-ric.

Copy this file into that RIC's ``xApps/python`` folder, and run ``python existing_xapp.py NODE_ID
[--control]`` in its ``python_xapp_runner`` container. That image has Python 3.8, so rebuild it
first, as ``docs/ocudu-and-e2.md`` says. On another RIC, only ``attach`` changes.
"""

import argparse
import signal
import time

import sliceloop as sl

FREE = (0, 100)
EMBB_UES = {
    "testType": ("sNSSAI", "true"),
    "testExpr": "equal",
    "testValue": ("valueOctS", b"\x01"),
}


def attach(xapp, node, bridge, control):
    """Subscribe, and decide at every indication. Returns a function that lifts every cap."""
    capped = {}

    def cap(ue, bounds):
        if control and capped.get(ue, FREE) != bounds:
            xapp.e2sm_rc.control_slice_level_prb_quota(node, ue, *bounds, 0, ack_request=1)
            capped[ue] = bounds

    def on_indication(_node, _subscription, _header, message):
        ues = xapp.e2sm_kpm.extract_meas_data(message)["ueMeasData"]
        advice = bridge.decide({ue: report["measData"] for ue, report in ues.items()}, time.time())
        for ue in capped.keys() - ues.keys():
            del capped[ue]
        for ue, bounds in advice.ues.items():
            print(f"UE {ue}: {advice.classes[ue]}, {bounds}")
            cap(ue, bounds)

    def restore():
        for ue in list(capped):
            cap(ue, FREE)

    # OCUDU ignores the condition and reports every UE.
    period, conditions = bridge.cell.period_ms, [{"testCondInfo": EMBB_UES}]
    xapp.e2sm_kpm.subscribe_report_service_style_4(
        node, period, conditions, list(bridge.names), period, on_indication
    )
    return restore


def main():
    from lib.xAppBase import xAppBase

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("node", help="the DU, such as gnbd_001_001_00019b_0")
    parser.add_argument("--control", action="store_true", help="send the per-UE bounds")
    options = parser.parse_args()

    xapp = xAppBase()
    restore = attach(xapp, options.node, sl.KpmBridge(), options.control)

    def leave(*_):
        restore()
        xapp.stop()

    signal.signal(signal.SIGINT, leave)
    signal.signal(signal.SIGTERM, leave)
    xAppBase.start_function(lambda _: None)(xapp)  # receives until stopped


if __name__ == "__main__":
    main()
