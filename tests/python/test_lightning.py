"""Lightning resumes a feed from a checkpoint written at any moment."""

import lightning
import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint, OnExceptionCheckpoint

import wavefeed

pytestmark = pytest.mark.filterwarnings("ignore:::lightning")


class Recorder(lightning.LightningModule):
    def __init__(self, estimates, fails_at):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(()))
        self.estimates, self.fails_at = estimates, fails_at
        self.seen, self.validated = [], []

    def training_step(self, batch):
        if self.global_step == self.fails_at:
            raise ArithmeticError
        self.seen.append((self.current_epoch, batch["id"]))
        return self.weight * batch["number"].sum()

    def validation_step(self, _):
        self.validated.append((self.current_epoch, len(self.seen)))

    def configure_optimizers(self):
        if self.estimates:
            assert self.trainer.estimated_stepping_batches > 0
        return torch.optim.SGD(self.parameters(), lr=0.1)


@pytest.fixture
def fit(dataset):
    data = wavefeed.open(dataset)

    def fit(saver=None, checkpoint=None, estimates=False, fails_at=None, limits=None, **options):
        options = {"batch_size": 16, "framework": "torch", **options}
        trainer = lightning.Trainer(
            accelerator="cpu",
            callbacks=[saver] if saver else [],
            enable_checkpointing=bool(saver),
            logger=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            num_sanity_val_steps=0,
            **(limits or {"max_epochs": 3}),
        )
        recorder = Recorder(estimates, fails_at)
        feed = data.feed("SELECT id, number FROM clips", **options)
        valid = data.feed("SELECT id FROM clips", batch_size=99)
        trainer.fit(recorder, feed, valid, ckpt_path=checkpoint)
        return recorder

    return fit


def after_each_step(folder):
    return ModelCheckpoint(folder, "{step}", save_top_k=-1, every_n_train_steps=1)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"map": dict, "estimates": True},
        {"limits": {"max_steps": 9}, "estimates": True},
        {"limits": {"max_epochs": 3, "limit_train_batches": 3}, "batch_size": 4},
    ],
    ids=["plain", "prefetched and estimated", "by steps", "limited"],
)
@pytest.mark.parametrize(
    ("moment", "steps"),
    [
        ({"every_n_train_steps": 1}, range(1, 8)),
        ({"save_on_train_epoch_end": True}, [3, 6]),
        ({"save_on_train_epoch_end": False}, [3, 6]),
    ],
    ids=["after a step", "after an epoch", "after validation"],
)
def test_a_resumed_run_sees_what_the_first_had_left(fit, tmp_path, options, moment, steps):
    whole = fit(ModelCheckpoint(tmp_path, "{step}", save_top_k=-1, **moment), **options).seen
    assert [epoch for epoch, _ in whole] == [0, 0, 0, 1, 1, 1, 2, 2, 2]
    for step in steps:
        seen = fit(checkpoint=tmp_path / f"step={step}.ckpt", **options).seen
        assert [ids for _, ids in seen] == [ids for _, ids in whole[step:]]
        # With max_steps, Lightning's own `current_epoch` lags after a checkpoint of an epoch's end.
        if not ("max_steps" in options.get("limits", {}) and moment.get("save_on_train_epoch_end")):
            assert seen == whole[step:]


@pytest.mark.parametrize("map", [None, dict], ids=["direct", "prefetched"])
@pytest.mark.parametrize("step", [3, 4, 5])
def test_a_step_that_failed_is_taken_again(fit, tmp_path, map, step):
    with pytest.raises(ArithmeticError):
        fit(OnExceptionCheckpoint(tmp_path, "failed"), fails_at=step, map=map)
    assert fit(checkpoint=tmp_path / "failed.ckpt", map=map).seen == fit().seen[step:]


@pytest.mark.parametrize(("before", "after", "step"), [(1, 3, 5), (3, 1, 2), (3, 2, 3), (2, 4, 5)])
def test_a_run_resumes_on_another_number_of_ranks(fit, clips, tmp_path, before, after, step):
    def ranks(count, **more):
        options = {"batch_size": 5, "world_size": count, "estimates": True, **more}
        return [
            fit(after_each_step(tmp_path / f"{count}.{rank}"), rank=rank, **options)
            for rank in range(count)
        ]

    seen = [batch for rank in ranks(before) for batch in rank.seen[:step]]
    resumed = ranks(after, checkpoint=tmp_path / f"{before}.0" / f"step={step}.ckpt")
    seen += [batch for rank in resumed for batch in rank.seen]
    for epoch in range(3):
        ids = [id for own, batch in seen if own == epoch for id in batch]
        assert sorted(ids) == [clip["id"] for clip in clips]
    for rank in resumed:
        epoch_ends = {epoch: steps for steps, (epoch, _) in enumerate(rank.seen, start=1)}
        assert rank.validated == list(epoch_ends.items())
