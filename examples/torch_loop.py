"""A plain PyTorch loop over batches of similar length, with a tokeniser in `map`.

python examples/torch_loop.py speech.lance --device cuda
"""

import argparse
import statistics

import torch

import wavefeed
from speech_model import QUERY, Recogniser, tokenise

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("dataset")
parser.add_argument("--epochs", type=int, default=3)
parser.add_argument("--batch-seconds", type=float, default=120)
parser.add_argument("--device", default="cpu")
arguments = parser.parse_args()

feed = wavefeed.open(arguments.dataset).feed(
    QUERY, batch_seconds=arguments.batch_seconds, map=tokenise, device=arguments.device
)
torch.manual_seed(0)
model = Recogniser().to(arguments.device)
optimiser = torch.optim.AdamW(model.parameters(), lr=3e-3)

for epoch in range(arguments.epochs):
    losses = []
    for batch in feed:
        loss = model(batch)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    print(f"epoch {epoch}: {len(losses)} steps, loss {statistics.mean(losses):.3f}")
