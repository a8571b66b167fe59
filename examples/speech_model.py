"""What the Python examples share: a query, a tokeniser and a small CTC speech recogniser.

They train on any dataset with 80 log-mel bands in `mel` and a transcript in `text`:

    wavefeed build train.jsonl speech.lance --recipe kaldi-fbank
"""

import string

import torch
from torch import nn

import wavefeed

QUERY = "SELECT id, spec_augment(cmvn(mel)) AS mel, lower(text) AS text FROM clips"

# Token 0 is CTC's blank.
TOKENS = {letter: token for token, letter in enumerate(" '" + string.ascii_lowercase, start=1)}


def tokenise(batch: wavefeed.Batch) -> wavefeed.Batch:
    """A feed's `map`, which runs on a prefetch thread beside the training loop."""
    rows = [[TOKENS[letter] for letter in text if letter in TOKENS] for text in batch["text"]]
    batch["tokens"] = torch.tensor([token for row in rows for token in row])
    batch["tokens_lengths"] = torch.tensor([len(row) for row in rows])
    return batch


class Recogniser(nn.Module):
    """Takes a tokenised batch and gives its loss."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv1d(80, 96, kernel_size=5, stride=2, padding=2),
            nn.ReLU(),
            nn.Conv1d(96, 96, kernel_size=5, padding=2),
            nn.ReLU(),
            nn.Conv1d(96, len(TOKENS) + 1, kernel_size=1),
        )

    def forward(self, batch: wavefeed.Batch) -> torch.Tensor:
        scores = self.layers(batch["mel"].transpose(1, 2))
        return nn.functional.ctc_loss(
            scores.permute(2, 0, 1).log_softmax(dim=2),
            batch["tokens"],
            input_lengths=(batch["mel_lengths"] + 1) // 2,
            target_lengths=batch["tokens_lengths"],
            zero_infinity=True,
        )
