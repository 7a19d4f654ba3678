"""One node's KPM subscriptions, and their indications joined into periods. Does no I/O."""

import logging
import math
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from sliceloop.core.cell import Cell
from sliceloop.core.errors import UserError
from sliceloop.core.slices import UNKNOWN, Snssai
from sliceloop.ran.e2 import kpm
from sliceloop.ran.e2.asn import MalformedError
from sliceloop.ran.e2.e2ap import Ie, Message, request, unwrap, wrap
from sliceloop.ran.e2.measurements import RATES
from sliceloop.ran.ratios import STANDARD_SST

log = logging.getLogger(__name__)

MAX_UES = 2048
_RETRY_SECONDS = 5.0
_PROBING_PERIODS = 3
_SILENT_PERIODS = 15
#: Differences between the 32-bit counters of up to four UEs add up to 2^32, so one is this large.
_WRAPPED_BYTES = 1 << 30
_MOST_WRAPPED_PERIODS = 3


@dataclass
class Reports:
    """The UEs reported in one period, and the slice of each where the node reveals it."""

    time: float
    reports: dict[int, kpm.UeReport] = field(default_factory=dict)
    slices: dict[int, int] = field(default_factory=dict)


@dataclass
class _Subscription:
    slice: int
    instance: int | None = None
    ask_at: float = 0.0
    admitted: bool = False
    refusal: str = ""
    ues: frozenset[int] = frozenset()


class Subscriptions:
    """Subscribes once per slice, since OAI reports only the UEs that match an S-NSSAI.

    That also tells each UE's slice. OCUDU ignores the condition, which shows as every
    subscription reporting the same UEs; then all but one are deleted.

    Attributes:
        periods: Finished periods, for the owner to take.
    """

    def __init__(self, station: str, cell: Cell, counts: Counter[str]) -> None:
        self.periods: deque[Reports] = deque()
        self.names: tuple[str, ...] = ()
        self._station, self._period_ms, self._counts = station, cell.period_ms, counts
        self._conditions, self._slice_names = _conditions(cell), (*cell.names, "SST 1")
        self._function = self._wrapped = 0
        self._wanted: list[_Subscription] = []
        self._deletions: deque[Message] = deque()
        self._open: Reports | None = None
        self._heard: set[int] = set()
        self._trust_at = self._silent_at = math.inf

    def start(self, function: int, names: tuple[str, ...]) -> None:
        """Subscribe to these, unless that is done already."""
        if not self._wanted or (function, names) != (self._function, self.names):
            self.end()
            self._function, self.names = function, names
            self._trust_at = self._silent_at = math.inf
            self._wanted = [_Subscription(index) for index in reversed(self._conditions)]

    def end(self) -> None:
        """Delete every subscription."""
        self._delete(self._wanted)
        self._wanted = []
        self._finish_period()

    def forget(self) -> None:
        """Drop what the node has dropped, after a reset or a lost link."""
        self.end()
        self._deletions.clear()

    def check_counters(self) -> None:
        if self._wrapped >= _MOST_WRAPPED_PERIODS:
            raise UserError(
                f"{self._station} mixes up the byte counts of UEs in different slices, as older "
                "OAI builds do; update it, or name one slice only, as in --slice only=1"
            )

    def tick(self, now: float) -> None:
        """End a period that silent subscriptions hold up, and warn of a node with no report."""
        if self._open and now > self._open.time + self._period_ms / 2000:
            self._finish_period()
        if self._wanted and self._trust_at == math.inf and now > self._silent_at:
            self._silent_at = math.inf
            hint = "OCUDU needs metrics.layers.enable_rlc, and OAI each --slice with its SD"
            log.warning("%s reports no UE; %s", self._station, hint)

    def next_request(self, now: float, instances: Iterator[int]) -> Message | None:
        if self._deletions:
            return self._deletions.popleft()
        for subscription in self._wanted:
            if subscription.instance is None and now >= subscription.ask_at:
                subscription.instance = next(instances)
                condition = self._conditions[subscription.slice]
                wanted = kpm.Request(self.names, condition, self._period_ms)
                return subscription_request(subscription.instance, self._function, wanted)
        return None

    def handle(self, message: Message, now: float) -> None:
        if message.name == "RICsubscriptionDeleteRequired":
            for item in unwrap(message[Ie.SUBSCRIPTIONS_TO_DELETE]):
                if ended := self._find(item["ricRequestID"]["ricInstanceID"]):
                    self._delete([ended])
                    self._refused(ended, now, "the node ended it")
            return
        if (subscription := self._find(message.instance)) is None:
            return  # one more indication may follow a deletion
        if message.name == "RICindication":
            self._indication(subscription, message[Ie.INDICATION_MESSAGE], now)
        elif message.name == "RICsubscriptionResponse":
            subscription.admitted, subscription.refusal = True, ""
            self._silent_at = now + _SILENT_PERIODS * self._period_ms / 1000
        elif message.name == "RICsubscriptionFailure":
            self._refused(subscription, now, message.cause)

    def _find(self, instance: int) -> _Subscription | None:
        return next((each for each in self._wanted if each.instance == instance), None)

    def _delete(self, subscriptions: list[_Subscription]) -> None:
        self._deletions.extend(
            request("RICsubscriptionDeleteRequest", each.instance, self._function)
            for each in subscriptions
            if each.instance is not None
        )

    def _refused(self, subscription: _Subscription, now: float, cause: str) -> None:
        if cause != subscription.refusal:
            name = self._slice_names[subscription.slice]
            log.warning("%s refused to report %s (%s); asking again", self._station, name, cause)
        self._counts["refused subscriptions"] += 1
        subscription.instance, subscription.admitted = None, False
        subscription.refusal, subscription.ask_at = cause, now + _RETRY_SECONDS

    def _indication(self, subscription: _Subscription, message: bytes, now: float) -> None:
        reports = kpm.read_reports(message, self.names)
        if len(reports) > MAX_UES:
            raise MalformedError(f"an indication for {len(reports)} UEs is over {MAX_UES}")
        if subscription.slice in self._heard:
            self._finish_period()
        self._trust_at = min(self._trust_at, now + _PROBING_PERIODS * self._period_ms / 1000)
        subscription.ues = frozenset(reports)
        if all(other.ues == subscription.ues for other in self._wanted):
            self._delete(self._wanted[1:])
            del self._wanted[1:]

        period = self._open = self._open or Reports(now)
        filtered = len(self._wanted) > 1 and all(each.admitted for each in self._wanted)
        if filtered and now >= self._trust_at:
            period.slices |= {
                ue: UNKNOWN if ue in period.reports else subscription.slice for ue in reports
            }
        period.reports |= reports
        self._heard.add(subscription.slice)
        if all(each.slice in self._heard for each in self._wanted if not each.refusal):
            self._finish_period()

    def _finish_period(self) -> None:
        period, heard, self._open, self._heard = self._open, self._heard, None, set()
        if period and (len(heard) < 2 or not self._counters_are_shared(period)):
            self.periods.append(period)

    def _counters_are_shared(self, period: Reports) -> bool:
        """Whether a rate is a difference that wrapped, as between two UEs' totals.

        Some OAI builds keep each UE's last total by its place in a report, whatever the slice.
        """
        rates = (ue.values.get(name, 0) for ue in period.reports.values() for name in RATES)
        wrapped = any(rate * self._period_ms / 8 >= _WRAPPED_BYTES for rate in rates)
        self._wrapped = self._wrapped + 1 if wrapped else 0
        self._counts["periods with wrapped counters"] += wrapped
        return wrapped


def _conditions(cell: Cell) -> dict[int, bytes]:
    """The condition that matches each slice: to OAI, an SST alone means that there is no SD.

    Older OAI builds crash on an SD, so none is sent unless the user gave it.
    """
    conditions = {}
    for index, one in enumerate(cell.slices):
        if one.snssai or one.name in STANDARD_SST:
            snssai = one.snssai or Snssai(STANDARD_SST[one.name])
            conditions[index] = snssai.octets[: 1 if snssai.sd is None else 4]
    given = {conditions[index] for index, one in enumerate(cell.slices) if one.snssai}
    distinct = {i: c for i, c in conditions.items() if cell.slices[i].snssai or c not in given}
    return distinct or {UNKNOWN: b"\x01"}


def subscription_request(instance: int, function: int, wanted: kpm.Request) -> Message:
    trigger, definition = kpm.write_request(wanted)
    action = {"ricActionID": 1, "ricActionType": "report", "ricActionDefinition": definition}
    details = {
        "ricEventTriggerDefinition": trigger,
        "ricAction-ToBeSetup-List": wrap("RICaction-ToBeSetup-Item", [action]),
    }
    return request("RICsubscriptionRequest", instance, function, {Ie.SUBSCRIPTION: details})
