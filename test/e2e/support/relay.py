"""A TCP relay on loopback that stands in for a WAN."""

import asyncio
import contextlib
import itertools
import threading
import time

from support.ports import endpoint, free_address

_CHUNK = 16 * 1024
_CHUNKS_IN_FLIGHT = 256


class _Link:
    """One relayed connection."""

    def __init__(self, *writers):
        self.writers, self.forgotten = writers, False

    def abort(self):
        for writer in self.writers:
            writer.transport.abort()


class Relay:
    """Listens on `address`, and passes each connection to the next of its targets, which are on loopback too.

    `delay` (seconds) and `rate` (bytes a second) hold for each direction of each connection, and may be changed at
    any time. `bytes_up` counts what was delivered to targets, and `bytes_down` what came back. With an
    ssl.SSLContext as `tls`, the relay ends TLS itself.
    """

    def __init__(self, *targets, delay=0.0, rate=None, tls=None):
        self.address, self.delay, self.rate = free_address(), delay, rate
        self.bytes_up = self.bytes_down = self.connections = 0
        self._targets, self._links, self._server = itertools.cycle(targets), set(), None
        self._flowing, self._tls = asyncio.Event(), tls
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.restore()

    @property
    def bytes(self):
        return self.bytes_up + self.bytes_down

    def stall(self):
        """Holds all data back until restore(). Nothing is lost."""
        self._loop.call_soon_threadsafe(self._flowing.clear)
        self._run(asyncio.sleep(0))

    def black_hole(self):
        """Swallows all that the present connections send, their closing too, as a NAT that has forgotten them does."""
        for link in list(self._links):
            link.forgotten = True

    def drop(self):
        """Breaks the present connections. New ones pass."""
        self._run(self._drop())

    def cut(self):
        """Breaks the present connections, and refuses new ones until restore()."""
        self._run(self._cut())

    def restore(self):
        self._run(self._restore())

    def close(self):
        self._run(self._close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run(self, coroutine):
        asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _drop(self):
        for link in self._links:
            link.abort()

    async def _cut(self):
        if self._server:
            self._server.close()
        self._server = None
        await self._drop()

    async def _restore(self):
        self._flowing.set()
        if not self._server:
            self._server = await asyncio.start_server(self._serve, *endpoint(self.address), ssl=self._tls)

    async def _close(self):
        await self._cut()
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)

    async def _serve(self, client_reader, client_writer):
        self.connections += 1
        with contextlib.closing(client_writer), contextlib.suppress(OSError, asyncio.CancelledError):
            target_reader, target_writer = await asyncio.open_connection(*endpoint(next(self._targets)))
            link = _Link(client_writer, target_writer)
            self._links.add(link)
            try:
                if self._server:
                    await asyncio.gather(self._carry(link, client_reader, target_writer, "bytes_up"),
                                         self._carry(link, target_reader, client_writer, "bytes_down"))
            finally:
                self._links.remove(link)
                link.abort()

    async def _carry(self, link, reader, writer, counter):
        in_flight = asyncio.Queue(_CHUNKS_IN_FLIGHT)
        await asyncio.gather(self._collect(reader, in_flight), self._deliver(link, in_flight, writer, counter))

    async def _collect(self, reader, in_flight):
        with contextlib.suppress(OSError):
            while chunk := await reader.read(_CHUNK):
                await in_flight.put((time.monotonic() + self.delay, chunk))
        await in_flight.put((time.monotonic() + self.delay, b""))

    async def _deliver(self, link, in_flight, writer, counter):
        while True:
            due, chunk = await in_flight.get()
            await asyncio.sleep(max(due - time.monotonic(), len(chunk) / self.rate if self.rate else 0))
            await self._flowing.wait()
            if not chunk:
                break
            if not link.forgotten and not writer.is_closing():
                setattr(self, counter, getattr(self, counter) + len(chunk))
                writer.write(chunk)
                with contextlib.suppress(OSError):
                    await writer.drain()
        if not link.forgotten:
            writer.close()
