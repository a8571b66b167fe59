"""Lightning resumes a feed from a checkpoint written at any moment."""

import lightning
import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint

import wavefeed

pytestmark = pytest.mark.filterwarnings("ignore:::lightning")


class Recorder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(()))
        self.seen = []

    def training_step(self, batch):
        self.seen.append((self.current_epoch, batch["id"]))
        return self.weight * batch["number"].sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


def fit(dataset, map, callbacks=(), checkpoint=None):
    feed = wavefeed.open(dataset).feed(
        "SELECT id, number FROM clips", batch_size=16, framework="torch", map=map
    )
    trainer = lightning.Trainer(
        accelerator="cpu",
        max_epochs=3,
        callbacks=list(callbacks),
        enable_checkpointing=bool(callbacks),
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    recorder = Recorder()
    trainer.fit(recorder, feed, ckpt_path=checkpoint)
    return recorder.seen


@pytest.mark.parametrize("map", [None, dict], ids=["direct", "prefetched"])
@pytest.mark.parametrize(
    ("moment", "steps"),
    [({"every_n_train_steps": 1}, range(1, 8)), ({"every_n_epochs": 1}, [3, 6])],
    ids=["after a step", "after an epoch"],
)
def test_a_resumed_run_sees_what_the_first_had_left(dataset, tmp_path, map, moment, steps):
    saver = ModelCheckpoint(tmp_path, "{step}", save_top_k=-1, **moment)
    whole = fit(dataset, map, callbacks=[saver])
    assert [epoch for epoch, _ in whole] == [0, 0, 0, 1, 1, 1, 2, 2, 2]
    for step in steps:
        assert fit(dataset, map, checkpoint=tmp_path / f"step={step}.ckpt") == whole[step:]
