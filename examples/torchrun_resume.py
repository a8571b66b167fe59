"""Distributed training that stops at any step and resumes on any number of ranks.

torchrun --nproc-per-node 2 examples/torchrun_resume.py speech.lance run.pt --stop-after 50
torchrun --nproc-per-node 3 examples/torchrun_resume.py speech.lance run.pt
"""

import argparse
import json
import sys
from pathlib import Path

import torch
import torch.distributed as dist

import wavefeed
from speech_model import QUERY, Recogniser, tokenise

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("dataset")
parser.add_argument("checkpoint", type=Path)
parser.add_argument("--epochs", type=int, default=3)
parser.add_argument("--batch-seconds", type=float, default=120)
parser.add_argument("--stop-after", type=int, help="steps to take in this run")
arguments = parser.parse_args()

dist.init_process_group("gloo")
# The feed takes its rank and the number of ranks from the process group.
feed = wavefeed.open(arguments.dataset).feed(
    QUERY, batch_seconds=arguments.batch_seconds, map=tokenise, framework="torch"
)
model = torch.nn.parallel.DistributedDataParallel(Recogniser())
optimiser = torch.optim.AdamW(model.parameters(), lr=3e-3)

if arguments.checkpoint.exists():
    saved = torch.load(arguments.checkpoint)
    model.load_state_dict(saved["model"])
    optimiser.load_state_dict(saved["optimiser"])
    feed.load_state_dict(saved["feed"])

steps = 0
for _ in range(feed.state_dict()["epoch"], arguments.epochs):
    for batch in feed:
        loss = model(batch)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        record = {"rank": dist.get_rank(), "loss": loss.item(), "clips": batch["id"]}
        sys.stdout.write(json.dumps(record) + "\n")
        steps += 1
        if steps == arguments.stop_after:
            break
    if steps == arguments.stop_after:
        break

# Every rank's feed has the same state, so one copy serves them all.
if dist.get_rank() == 0:
    saved = {"model": model.state_dict(), "optimiser": optimiser.state_dict()}
    torch.save(saved | {"feed": feed.state_dict()}, arguments.checkpoint)
dist.destroy_process_group()
