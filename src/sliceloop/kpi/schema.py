"""The 31 KPIs: their order, their names here and their headers in SCOPE's logs."""

from enum import IntEnum


class Kpi(IntEnum):
    """A KPI's column in ``Observation.kpis``. Each is of one UE, over one period.

    Attributes:
        TIMESTAMP: [Unix ms] The period's end.
        NUM_UES: [count] The cell's connected UEs.
        IMSI: The UE's id: its IMSI, or on a 5G stack the id that its reports carry.
        RNTI: The UE's radio id, which is new at each reconnection.
        SLICING_ENABLED: [0 or 1] Whether the base station slices.
        SLICE_ID: The index of the UE's slice. A 5G stack has it only where sliceloop was told it or
            found it.
        SLICE_PRB: [PRBs] The size of that slice.
        POWER_MULTIPLIER: [factor] The scale of the UE's downlink power.
        SCHEDULING_POLICY: The slice's scheduler: 0 round robin, 1 water-filling, 2 proportional.
        DL_MCS: [index] The downlink's mean modulation and coding scheme (MCS).
        DL_N_SAMPLES: [count] Downlink transport blocks, which SCOPE counts several times over.
        DL_BUFFER: [bytes] The downlink's queue at the period's end.
        TX_BRATE: [Mbit/s] The radio's downlink rate, with its headers and padding.
        TX_PKTS: [count] Downlink transport blocks, failed ones included. They are not IP packets.
        TX_ERRORS: [%] The share of those that failed.
        DL_CQI: [0 to 15] The channel quality indicator (CQI) that the UE reports.
        UL_MCS: [index] The uplink's mean MCS.
        UL_N_SAMPLES: [count] As ``dl_n_samples``, for the uplink.
        UL_BUFFER: [bytes] The uplink backlog that the UE last reported. SCOPE's stops at 150,000.
        RX_BRATE: [Mbit/s] The radio's uplink rate, with padding. SCOPE raises any to at least 0.1.
        RX_PKTS: [count] Uplink transport blocks, failed ones included.
        RX_ERRORS: [%] The share of those that failed.
        UL_RSSI: The uplink's signal strength, which SCOPE leaves at 0.
        UL_SINR: [dB] The uplink's mean ratio of signal to interference and noise.
        PHR: [dB] The UE's power headroom.
        SUM_REQUESTED_PRBS: [PRBs] The downlink's requests summed over slots, so waiting data counts
            repeatedly.
        SUM_GRANTED_PRBS: [PRBs] The downlink's grants, summed over slots.
        DL_PMI: [index] The precoding matrix indicator.
        DL_RI: The rank indicator, which tells how many layers the UE can take.
        UL_N: The uplink's noise, which is 0 in SCOPE's logs.
        UL_TURBO_ITERS: [count] The mean iterations of the uplink's turbo decoder.
    """

    TIMESTAMP = 0
    NUM_UES = 1
    IMSI = 2
    RNTI = 3
    SLICING_ENABLED = 4
    SLICE_ID = 5
    SLICE_PRB = 6
    POWER_MULTIPLIER = 7
    SCHEDULING_POLICY = 8
    DL_MCS = 9
    DL_N_SAMPLES = 10
    DL_BUFFER = 11
    TX_BRATE = 12
    TX_PKTS = 13
    TX_ERRORS = 14
    DL_CQI = 15
    UL_MCS = 16
    UL_N_SAMPLES = 17
    UL_BUFFER = 18
    RX_BRATE = 19
    RX_PKTS = 20
    RX_ERRORS = 21
    UL_RSSI = 22
    UL_SINR = 23
    PHR = 24
    SUM_REQUESTED_PRBS = 25
    SUM_GRANTED_PRBS = 26
    DL_PMI = 27
    DL_RI = 28
    UL_N = 29
    UL_TURBO_ITERS = 30


#: Column names in tables, in the order of ``Kpi``.
NAMES = tuple(kpi.name.lower() for kpi in Kpi)

#: The 17 model inputs of TRACTOR+ table II. None identifies a UE or reveals a slice setting.
MODEL_INPUTS = (
    Kpi.DL_MCS,
    Kpi.DL_N_SAMPLES,
    Kpi.DL_BUFFER,
    Kpi.TX_BRATE,
    Kpi.TX_PKTS,
    Kpi.DL_CQI,
    Kpi.UL_MCS,
    Kpi.UL_N_SAMPLES,
    Kpi.UL_BUFFER,
    Kpi.RX_BRATE,
    Kpi.RX_PKTS,
    Kpi.RX_ERRORS,
    Kpi.UL_SINR,
    Kpi.PHR,
    Kpi.SUM_REQUESTED_PRBS,
    Kpi.SUM_GRANTED_PRBS,
    Kpi.UL_TURBO_ITERS,
)

_SCOPE_SPELLINGS = {
    Kpi.TIMESTAMP: "Timestamp",
    Kpi.IMSI: "IMSI",
    Kpi.RNTI: "RNTI",
    Kpi.DL_BUFFER: "dl_buffer [bytes]",
    Kpi.TX_BRATE: "tx_brate downlink [Mbps]",
    Kpi.TX_PKTS: "tx_pkts downlink",
    Kpi.TX_ERRORS: "tx_errors downlink (%)",
    Kpi.UL_BUFFER: "ul_buffer [bytes]",
    Kpi.RX_BRATE: "rx_brate uplink [Mbps]",
    Kpi.RX_PKTS: "rx_pkts uplink",
    Kpi.RX_ERRORS: "rx_errors uplink (%)",
}

#: SCOPE's header for each KPI.
SCOPE_HEADERS = tuple(_SCOPE_SPELLINGS.get(kpi, NAMES[kpi]) for kpi in Kpi)

#: SCOPE's rows have 36 fields, of which these are empty.
SCOPE_WIDTH = 36
SCOPE_SPACERS = (4, 10, 18, 28, 31)
