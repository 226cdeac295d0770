"""Receive the daemon's messages under asyncio."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Self

import zmq.asyncio

from eccrine.stream.messages import Message
from eccrine.stream.transport.subscriber import Subscription


class AsyncSubscriber(Subscription):
    """`Subscriber` for `async with` and `async for`, with the same parameters.

    Cancelling a wait loses no message. On Windows, pyzmq needs an `asyncio.SelectorEventLoop`.
    """

    _socket_class = zmq.asyncio.Socket

    async def receive(self, timeout_s: float | None = None) -> Message | None:
        """Return the next message, or None after `timeout_s` seconds."""
        # Yield to the event loop, or a backlog would starve other tasks.
        await asyncio.sleep(0)
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                while True:
                    # Only the poll waits, so a cancellation cannot lose a received message.
                    if not await self._socket.poll(0):
                        await self._socket.poll()
                    elif message := self._decode_if_new(await self._socket.recv_multipart()):
                        return message
        return None

    async def __aiter__(self) -> AsyncIterator[Message]:
        while (message := await self.receive()) is not None:
            yield message

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()
