"""A TCP connection that carries a line each way at a time."""

from __future__ import annotations

import socket
import time
from contextlib import suppress

from wherenext.perimetry.clinic.devices.perimeter import DeviceError

_LONGEST_LINE = 2**20


class Link:
    """Replies carry no number. So after a timeout the link is closed, or a late one would answer the next flash."""

    def __init__(self, host: str, port: int, timeout: float) -> None:
        self.host, self.port, self.timeout = host, port, timeout
        self._socket: socket.socket | None = None

    def connect(self) -> None:
        try:
            self._socket = socket.create_connection((self.host, self.port), self.timeout)
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        except (OSError, UnicodeError) as error:
            raise self._failed(f"can't connect ({getattr(error, 'strerror', None) or error})") from None

    def ask(self, line: str, linger: float = 0) -> str:
        """Send a line and return the reply, which may take `linger` seconds more than the timeout."""
        assert self._socket is not None
        deadline, reply = time.monotonic() + self.timeout + linger, b""
        try:
            if self._unasked():
                raise self._failed("it sent a reply that nothing asked for")
            self._socket.settimeout(self.timeout)
            self._socket.sendall(f"{line}\n".encode())
            while b"\n" not in reply.lstrip():
                self._socket.settimeout(max(deadline - time.monotonic(), 1e-3))
                if not (piece := self._socket.recv(65536)):
                    raise ConnectionError
                if len(reply := reply + piece) > _LONGEST_LINE or time.monotonic() > deadline:
                    raise TimeoutError
        except TimeoutError:
            raise self._failed(f"no whole reply came in {self.timeout + linger:g} s") from None
        except OSError:
            raise self._failed("the link dropped") from None
        if b"\n" in reply.strip():
            raise self._failed("it sent two replies to one request")
        return reply.decode(errors="replace").strip()

    def unreadable(self, reply: object) -> DeviceError:
        return self._failed(f"its reply makes no sense: {str(reply)[:120]!r}")

    def close(self, farewell: str | None = None) -> None:
        if self._socket:
            with suppress(OSError), self._socket as connection:
                if farewell:
                    connection.settimeout(1)
                    connection.sendall(f"{farewell}\n".encode())
                    # Closing on an unread reply would reset the connection, which the server reports as a fault.
                    connection.recv(65536)
        self._socket = None

    def _unasked(self) -> bool:
        assert self._socket is not None
        self._socket.setblocking(False)
        try:
            return bool(self._socket.recv(65536).strip())
        except BlockingIOError:
            return False

    def _failed(self, cause: str) -> DeviceError:
        self.close()
        return DeviceError(f"the perimeter at {self.host}:{self.port}: {cause}")
