"""A loopback proxy that gives a local server the delay and the bandwidth of a far one."""

import asyncio
import threading
import time
from contextlib import suppress

PACKET = 4096


class SlowLink:
    """Passes everything at once until `shape` is set to (round trip in s, bits a second)."""

    def __init__(self, target_port):
        self.shape, self._target, self._writers = None, target_port, set()
        self._loop = asyncio.new_event_loop()
        server = self._loop.run_until_complete(asyncio.start_server(self._serve, "127.0.0.1", 0))
        self.port = server.sockets[0].getsockname()[1]
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def drop_connections(self):
        for writer in list(self._writers):
            self._loop.call_soon_threadsafe(writer.transport.abort)

    async def _serve(self, reader, writer):
        with suppress(OSError):
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._target)
            self._writers |= {writer, far_writer}
            await asyncio.gather(self._carry(reader, far_writer), self._carry(far_reader, writer))

    async def _carry(self, reader, writer):
        under_way = asyncio.Queue()

        async def deliver():
            while item := await under_way.get():
                await asyncio.sleep(item[0] - time.monotonic())
                if not writer.is_closing():
                    writer.write(item[1])
            writer.close()

        delivering, free_at = asyncio.create_task(deliver()), 0.0
        with suppress(OSError):
            while data := await reader.read(2**20):
                round_trip, bits_a_second = self.shape or (0, float("inf"))
                packet = PACKET if self.shape else len(data)
                for start in range(0, len(data), packet):
                    part = data[start : start + packet]
                    free_at = max(free_at, time.monotonic()) + 8 * len(part) / bits_a_second
                    under_way.put_nowait((free_at + round_trip / 2, part))
        under_way.put_nowait(None)
        await delivering
        self._writers.discard(writer)
