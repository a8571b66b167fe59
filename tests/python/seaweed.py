"""A real S3 server on loopback, behind a relay that tests can count on and cut."""

import contextlib
import os
import socket
import subprocess
import threading
import time

from pyarrow.fs import S3FileSystem

KEY = "WAVEFEEDTESTKEYID"
SECRET = "a/secret+that-must-stay-unseen"


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


@contextlib.contextmanager
def serve(folder):
    """Runs SeaweedFS with the bucket `store`. Gives its port and a client."""
    assert "WEED" in os.environ, "set WEED to the path of SeaweedFS's weed, or run `make test`"
    names = [
        f"{part}.port{kind}"
        for part in ("s3", "master", "volume", "filer")
        for kind in ("", ".grpc")
    ]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    options = ["-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3", "-s3.port.iceberg=0"]
    options += ["-master.peers=none", "-master.volumeSizeLimitMB=256", "-volume.max=64"]
    options += [
        "-volume.minFreeSpace=0",
        "-filer.localSocket=filer.sock",
        "-s3.localSocket=s3.sock",
    ]
    options += [f"-{name}={port}" for name, port in ports.items()]
    with (folder / "log").open("w") as log:
        server = subprocess.Popen(
            [os.environ["WEED"], "server", *options],
            cwd=folder,
            env={"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET},
            stdout=log,
            stderr=log,
        )
    try:
        deadline = time.monotonic() + 120
        while not is_listening(ports["s3.port"]):
            assert server.poll() is None, (folder / "log").read_text()
            assert time.monotonic() < deadline, "SeaweedFS did not start"
            time.sleep(0.1)
        client = S3FileSystem(
            access_key=KEY,
            secret_key=SECRET,
            region="us-east-1",
            endpoint_override=f"http://127.0.0.1:{ports['s3.port']}",
            allow_bucket_creation=True,
        )
        client.create_dir("store")
        yield ports["s3.port"], client
    finally:
        server.kill()
        server.wait()


def environment(port):
    """The variables that lead wavefeed to the server on this port, and nowhere else."""
    return {
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Relay:
    """Passes connections on to a port. After `budget` bytes of answers the store goes away."""

    def __init__(self, port):
        self.received = 0
        self.reads = 0
        self.budget = float("inf")
        self._port = port
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=256)
        self.environment = environment(self._listener.getsockname()[1])
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client):
        with client, socket.create_connection(("127.0.0.1", self._port)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            requests = threading.Thread(
                target=self._copy, args=[client, server, False], daemon=True
            )
            requests.start()
            self._copy(server, client, True)
            requests.join()

    def _copy(self, source, sink, counted):
        with contextlib.suppress(OSError):
            while (data := source.recv(1 << 16)) and self.received < self.budget:
                self.received += len(data) * counted
                self.reads += not counted and data.startswith(b"GET ")
                sink.sendall(data)
        for end in (source, sink):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
