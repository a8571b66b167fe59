"""Every example runs, and does what its first lines say."""

import json
import re
import socket
import subprocess
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(autouse=True)
def one_thread_on_loopback(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")


def losses(printed):
    return [float(loss) for loss in re.findall(r"loss (\S+)", printed)]


def steps(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def ids(steps):
    return sorted(id for step in steps for id in step["clips"])


def test_the_torch_loop_learns(python, dataset):
    done = python(EXAMPLES / "torch_loop.py", dataset, "--batch-seconds", 8, "--epochs", 4)
    first, *_, last = losses(done.stdout)
    assert last < 0.75 * first


def test_two_ranks_stop_and_one_finishes_the_epoch(python, dataset, clips, tmp_path):
    def torchrun(ranks, *arguments):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        launcher = ["-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
        address = ["--master-addr=127.0.0.1", f"--master-port={port}"]
        example = [EXAMPLES / "torchrun_resume.py", dataset, tmp_path / "run.pt"]
        options = ["--batch-seconds", 8, "--epochs", 1, *arguments]
        return steps(python(*launcher, *address, *example, *options))

    before = torchrun(2, "--stop-after", 2)
    assert sorted(step["rank"] for step in before) == [0, 0, 1, 1]
    assert ids(before + torchrun(1)) == [clip["id"] for clip in clips]


def test_lightning_resumes_in_the_middle_of_an_epoch(python, dataset, clips, tmp_path):
    example = [EXAMPLES / "lightning_loop.py", dataset, tmp_path / "run.ckpt"]
    options = ["--batch-seconds", 8, "--epochs", 3]
    before = steps(python(*example, *options, "--max-steps", 3))
    assert len(before) == 3
    everything = before + steps(python(*example, *options))
    for epoch in range(3):
        in_epoch = [step for step in everything if step["epoch"] == epoch]
        assert ids(in_epoch) == [clip["id"] for clip in clips]


def test_the_burn_loop_learns(binary, dataset):
    example = binary.parent / "examples" / "burn_loop"
    done = subprocess.run([example, dataset], capture_output=True, text=True, check=True)
    first, *_, last = losses(done.stdout)
    assert last < 0.75 * first
