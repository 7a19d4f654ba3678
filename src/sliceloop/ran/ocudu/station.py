"""The twin behind OCUDU's WebSocket interface."""

import asyncio
import logging
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Self

from websockets.asyncio.server import Server, ServerConnection, broadcast, serve
from websockets.exceptions import ConnectionClosed

from sliceloop.core.radio import Observation
from sliceloop.kpi.schema import Kpi
from sliceloop.ran.ocudu import messages
from sliceloop.ran.ocudu.messages import Reply
from sliceloop.ran.twin_ratios import TwinRatios, TwinRlc
from sliceloop.system.address import binding
from sliceloop.twin.cell import Twin
from sliceloop.twin.queues import FIRST_RNTI

log = logging.getLogger(__name__)


class OcuduStation:
    """Streams a twin's reports to subscribers and takes their slice ratios.

    Only ``obey`` touches the twin, so the thread that steps the twin should call it.

    Attributes:
        port: The port in use once the ``with`` block has begun, which matters if 0 was given.
    """

    def __init__(
        self, twin: Twin, address: str, plmn: str = "00101", f1ap: Path | None = None
    ) -> None:
        self._f1ap = f1ap
        self._address, self._rntis = address, range(FIRST_RNTI, FIRST_RNTI + len(twin.ues))
        self.ratios, self._rlc = TwinRatios(twin, plmn), TwinRlc()
        self._subscribers: set[ServerConnection] = set()
        self._epoch = time.time()

    def __enter__(self) -> Self:
        self._loop = asyncio.new_event_loop()
        try:
            with binding(self._address) as (host, port):
                self._server = self._loop.run_until_complete(self._listen(host, port))
        except BaseException:
            self._loop.close()
            raise
        self.port: int = next(iter(self._server.sockets)).getsockname()[1]
        log.info("serving OCUDU's WebSocket interface on %s, port %d", host, self.port)
        self.ratios.announce(self._rntis, self._f1ap)
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._server.close)
        asyncio.run_coroutine_threadsafe(self._server.wait_closed(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    @property
    def connected(self) -> bool:
        """Whether anyone has subscribed."""
        return bool(self._subscribers)

    def obey(self) -> None:
        """Put the ratios that have arrived into force."""
        self.ratios.obey()

    def publish(self, observation: Observation) -> None:
        indices = [int(rnti) - FIRST_RNTI for rnti in observation.kpis[:, Kpi.RNTI]]
        rlc, now = self._rlc.counts(observation), self._epoch + observation.time
        for frame in messages.metrics_frames(observation, indices, rlc, now):
            self._loop.call_soon_threadsafe(broadcast, self._subscribers, frame)

    async def _listen(self, host: str, port: int) -> Server:
        return await serve(self._talk, host, port, compression=None, close_timeout=1)

    async def _talk(self, client: ServerConnection) -> None:
        with suppress(ConnectionClosed):
            async for text in client:
                await client.send(messages.reply_frame(self._answer(client, text), time.time()))
        self._subscribers.discard(client)

    def _answer(self, client: ServerConnection, text: str | bytes) -> Reply:
        frame = messages.read_object(text)
        command = str(frame.get("cmd", ""))
        if command == messages.SUBSCRIBE:
            self._subscribers.add(client)
        elif command == messages.UNSUBSCRIBE:
            self._subscribers.discard(client)
        elif command == messages.SET_RATIO:
            try:
                for plmn, snssai, bounds in messages.read_ratio(frame):
                    self.ratios.set_slices(plmn, {snssai: bounds})
            except ValueError as error:
                return Reply(command, str(error))
        else:
            return Reply(command, "unknown command")
        return Reply(command, None)
