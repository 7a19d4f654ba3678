"""The twin as an E2 node that dials a RIC."""

import logging
import threading
import time
from collections.abc import Callable
from typing import Self

from sliceloop.core.radio import Observation
from sliceloop.ran.e2 import e2ap
from sliceloop.ran.e2.agent import Agent, Profile
from sliceloop.ran.e2.asn import MalformedError
from sliceloop.ran.e2.sctp import Link
from sliceloop.twin.cell import Twin

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1
_REDIAL_SECONDS = 0.5


class E2Station:
    """Keeps an association to a RIC, dialling again whenever it ends.

    Args:
        dial: Makes an association or raises ``OSError``, as ``sctp.dial`` does.
    """

    def __init__(
        self, twin: Twin, dial: Callable[[], Link], profile: Profile | None = None
    ) -> None:
        profile = profile or Profile()
        self.agent, self._f1ap = Agent(twin, profile), profile.f1ap
        self._dial, self._ue_count = dial, len(twin.ues)
        self._link: Link | None = None
        self._busy, self._closing = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._keep_connected, daemon=True)

    def __enter__(self) -> Self:
        self.agent.ratios.announce(range(self._ue_count), self._f1ap)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._thread.join()

    @property
    def connected(self) -> bool:
        """Whether a RIC has subscribed."""
        return self.agent.subscribed

    def obey(self) -> None:
        """Put the controls that have arrived into force."""
        self.agent.ratios.obey()

    def publish(self, observation: Observation) -> None:
        with self._busy:
            for indication in self.agent.indications(observation, time.time()):
                self._send(indication)

    def _keep_connected(self) -> None:
        trouble = ""
        while not self._closing.is_set():
            try:
                self._talk(self._dial())
            except OSError as error:
                if trouble != (trouble := str(error.strerror or error)):
                    log.warning("no link to the RIC (%s); still trying", trouble)
                self._closing.wait(_REDIAL_SECONDS)

    def _talk(self, link: Link) -> None:
        self._link = link
        try:
            self._send(self.agent.setup_request())
            while not self._closing.is_set():
                if (data := link.receive(_POLL_SECONDS)) is not None:
                    self._answer(data)
        finally:
            with self._busy:
                self.agent.forget()
                self._link = None
            link.close()

    def _answer(self, data: bytes) -> None:
        try:
            message = e2ap.decode(data)
        except MalformedError as error:
            log.warning("from the RIC: %s", error)
            return
        if message.name == "E2setupFailure":
            raise ConnectionError(f"setup was refused: {message.cause}")
        with self._busy:
            if reply := self.agent.answer(message):
                self._send(reply)

    def _send(self, message: e2ap.Message) -> None:
        if self._link:
            self._link.send(e2ap.encode(message))
