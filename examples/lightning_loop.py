"""A feed as Lightning's `train_dataloader`. Its position is saved in Lightning's checkpoints.

python examples/lightning_loop.py speech.lance run.ckpt --max-steps 50
python examples/lightning_loop.py speech.lance run.ckpt
"""

import argparse
import json
from pathlib import Path

import lightning
import torch

import wavefeed
from speech_model import QUERY, Recogniser, tokenise


class Training(lightning.LightningModule):
    def __init__(self, dataset: str, batch_seconds: float) -> None:
        super().__init__()
        self.dataset = dataset
        self.batch_seconds = batch_seconds
        self.model = Recogniser()

    def train_dataloader(self) -> wavefeed.Feed[wavefeed.Batch]:
        return wavefeed.open(self.dataset).feed(
            QUERY, batch_seconds=self.batch_seconds, map=tokenise, device=self.device
        )

    def training_step(self, batch: wavefeed.Batch) -> torch.Tensor:
        loss: torch.Tensor = self.model(batch)
        print(json.dumps({"epoch": self.current_epoch, "loss": loss.item(), "clips": batch["id"]}))
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), lr=3e-3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--batch-seconds", type=float, default=120)
    parser.add_argument("--max-steps", type=int, default=-1)
    arguments = parser.parse_args()

    checkpoint = arguments.checkpoint
    saver = lightning.pytorch.callbacks.ModelCheckpoint(
        checkpoint.parent, checkpoint.stem, every_n_train_steps=1, enable_version_counter=False
    )
    trainer = lightning.Trainer(
        max_epochs=arguments.epochs,
        max_steps=arguments.max_steps,
        callbacks=[saver],
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    training = Training(arguments.dataset, arguments.batch_seconds)
    trainer.fit(training, ckpt_path=checkpoint if checkpoint.exists() else None)


if __name__ == "__main__":
    main()
