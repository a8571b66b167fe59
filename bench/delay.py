"""A relay on loopback that makes a local server as slow to answer as a distant one."""

import contextlib
import fcntl
import multiprocessing
import os
import socket
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

PIPE_BYTES = 1 << 20


@dataclass(frozen=True)
class Traffic:
    requests: int
    bytes: int

    def __sub__(self, earlier: "Traffic") -> "Traffic":
        return Traffic(self.requests - earlier.requests, self.bytes - earlier.bytes)


class Relay:
    """Holds each request back for `seconds`, and counts requests and the bytes of answers."""

    def __init__(self, target: int, seconds: float) -> None:
        self._target, self._seconds = target, seconds
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self.port: int = self._listener.getsockname()[1]
        self._counts: Any = multiprocessing.Array("q", 2)

    @contextlib.contextmanager
    def running(self) -> Iterator["Relay"]:
        """It has a process of its own, so that it does not wait for the benchmark's GIL."""
        process = multiprocessing.get_context("fork").Process(target=self._accept, daemon=True)
        process.start()
        try:
            yield self
        finally:
            process.kill()

    def traffic(self) -> Traffic:
        return Traffic(*self._counts[:])

    def _accept(self) -> None:
        while True:
            client, _ = self._listener.accept()
            threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with client, socket.create_connection(("127.0.0.1", self._target)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            answers = threading.Thread(target=self._answer, args=[server, client], daemon=True)
            answers.start()
            with contextlib.suppress(OSError):
                while data := client.recv(1 << 16):
                    if data.startswith((b"GET ", b"HEAD ", b"PUT ", b"POST ", b"DELETE ")):
                        self._count(0, 1)
                        time.sleep(self._seconds)
                    server.sendall(data)
            with contextlib.suppress(OSError):
                server.shutdown(socket.SHUT_RDWR)
            answers.join()

    def _answer(self, server: socket.socket, client: socket.socket) -> None:
        """The kernel moves the bytes, which leaves the cores to the server and the loader."""
        outlet, inlet = os.pipe()
        with contextlib.suppress(OSError):
            fcntl.fcntl(inlet, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
        with contextlib.suppress(OSError):
            while count := os.splice(server.fileno(), inlet, PIPE_BYTES):
                self._count(1, count)
                while count:
                    count -= os.splice(outlet, client.fileno(), count)
            client.shutdown(socket.SHUT_WR)
        os.close(outlet)
        os.close(inlet)

    def _count(self, index: int, amount: int) -> None:
        with self._counts.get_lock():
            self._counts[index] += amount
