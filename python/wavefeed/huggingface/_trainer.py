"""Hugging Face's trainers, for feeds."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any
from weakref import WeakKeyDictionary

import transformers
from transformers.trainer_callback import ExportableState
from transformers.trainer_pt_utils import find_batch_size

from wavefeed._feed import Feed
from wavefeed._wavefeed import FeedError
from wavefeed.huggingface._loader import Loader, not_data_parallel, uneven_training

START_AGAIN = "or pass ignore_data_skip=True to start the epoch again"


class Trainer(transformers.Trainer):  # type: ignore[misc]
    """A `transformers.Trainer` that also takes feeds as its datasets.

    The feed decides the batches, so its options stand for the batch sizes and `dataloader_*`
    arguments, and its `map` for `data_collator`. Checkpoints hold the training feed's position.
    An evaluation counts every row once. For another trainer, derive a class from this and that one.
    """

    def __init__(
        self,
        model: Any = None,
        args: Any = None,
        data_collator: Any = None,
        *others: Any,
        **named: Any,
    ) -> None:
        super().__init__(model, args, data_collator, *others, **named)
        evaluated = self.eval_dataset
        given = [*(evaluated.values() if isinstance(evaluated, dict) else [evaluated])]
        given = [it for it in [self.train_dataset, *given] if it is not None]
        if data_collator is not None and given and all(isinstance(it, Feed) for it in given):
            raise TypeError(
                "a feed makes its own batches, so data_collator would not be called; pass "
                "map=wavefeed.huggingface.Collator(...), or a function of a batch, to the feed"
            )
        self._evaluation_feeds: WeakKeyDictionary[Feed[Any], Feed[Any]] = WeakKeyDictionary()
        self.add_callback(FeedPosition())

    def get_train_dataloader(self) -> Any:
        if not isinstance(self.train_dataset, Feed):
            return super().get_train_dataloader()
        loader = self._feed_loader(self.train_dataset)
        if loader.is_uneven:
            raise uneven_training()
        return loader

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        # `FeedPosition` has moved the feed already.
        if isinstance(dataloader, Loader):
            return dataloader
        return super().get_resumed_dataloader(dataloader, num_batches)

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        chosen = self.eval_dataset if eval_dataset is None else eval_dataset
        chosen = self.eval_dataset[chosen] if isinstance(chosen, str) else chosen
        if isinstance(chosen, Feed):
            return self._evaluation_loader(chosen)
        return super().get_eval_dataloader(eval_dataset)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        if isinstance(test_dataset, Feed):
            return self._evaluation_loader(test_dataset)
        return super().get_test_dataloader(test_dataset)

    def num_examples(self, dataloader: Any) -> int:
        if isinstance(dataloader, Loader):
            return _rows(dataloader.feed)
        return int(super().num_examples(dataloader))

    def get_total_train_batch_size(self, args: Any) -> int:
        if not isinstance(feed := self.train_dataset, Feed):
            return int(super().get_total_train_batch_size(args))
        return round(_rows(feed) / len(feed) * int(args.gradient_accumulation_steps))

    def evaluation_loop(self, dataloader: Any, *arguments: Any, **named: Any) -> Any:
        if not isinstance(dataloader, Loader):
            return super().evaluation_loop(dataloader, *arguments, **named)
        args = self.args
        before = args.per_device_eval_batch_size, args.average_tokens_across_devices
        # `prediction_step` gives a loss for each row, which the loop must not repeat. That loss
        # must be the rank's own, since another rank's batch may be a filler.
        args.per_device_eval_batch_size, args.average_tokens_across_devices = 1, False
        self.gather_function = dataloader.gather
        try:
            return super().evaluation_loop(dataloader, *arguments, **named)
        finally:
            args.per_device_eval_batch_size, args.average_tokens_across_devices = before
            self.gather_function = self.accelerator.gather_for_metrics

    def prediction_step(self, model: Any, inputs: Any, *arguments: Any, **named: Any) -> Any:
        rows = find_batch_size(inputs)
        loss, *outputs = super().prediction_step(model, inputs, *arguments, **named)
        if loss is not None and isinstance(
            self.accelerator.gradient_state.active_dataloader, Loader
        ):
            loss = loss.expand(rows)
        return loss, *outputs

    def _evaluation_loader(self, feed: Feed[Any]) -> Loader:
        state = feed.state_dict()
        for option in ("weight", "epoch_size", "group_by"):
            if state[option] is not None:
                raise FeedError(
                    f"an evaluation counts every row once, and a feed with {option} repeats rows "
                    "or leaves some out; evaluate on a feed without it"
                )
        # A feed of its own leaves the user's where it is. Whole batches without shuffling are the
        # same on any number of ranks, and so are the metrics.
        if feed not in self._evaluation_feeds:
            self._evaluation_feeds[feed] = feed._remake(tail="keep", shuffle=False, block_size=None)
        loader = self._feed_loader(self._evaluation_feeds[feed])
        loader.set_epoch(0)
        return loader

    def _feed_loader(self, feed: Feed[Any]) -> Loader:
        if self.get_tp_size() * self.get_cp_size() * self.get_sp_size() > 1:
            raise not_data_parallel()
        return Loader(feed, self.accelerator, self._model_inputs)

    def _model_inputs(self, batch: Any) -> dict[str, Any]:
        if not isinstance(batch, Mapping):
            raise TypeError(f"a feed's map must give Trainer a dict, not {type(batch).__name__}")
        inputs = dict(batch)
        if "label" in inputs and "labels" not in inputs and "label" not in self.label_names:
            inputs["labels"] = inputs.pop("label")
        if not self.args.remove_unused_columns:
            return inputs
        self._set_signature_columns_if_needed()
        known = {*self._signature_columns} - {"label", "label_ids"} | {*self.label_names}
        inputs = {name: value for name, value in inputs.items() if name in known}
        if not inputs.keys() - {*self.label_names}:
            raise TypeError(
                f"the model takes none of the feed's columns {list(batch)} as its input; pass "
                "map=wavefeed.huggingface.Collator(...) to the feed, or rename them with AS"
            )
        return inputs


class Seq2SeqTrainer(Trainer, transformers.Seq2SeqTrainer):  # type: ignore[misc]
    """A `transformers.Seq2SeqTrainer` that also takes feeds, as `Trainer` does."""


class FeedPosition(transformers.TrainerCallback, ExportableState):  # type: ignore[misc]
    """Keeps the training feed's state in each checkpoint's `trainer_state.json`, under this
    class's name, and loads it when training resumes."""

    _loader: Loader | None = None

    def state(self) -> dict[str, Any]:
        feed = None if self._loader is None else self._loader.state_dict()
        return {"args": {}, "attributes": {"feed": feed}}

    def on_train_begin(self, args: Any, state: Any, control: Any, **named: Any) -> None:
        saved = state.stateful_callbacks.setdefault(type(self).__name__, {})
        loader = named["train_dataloader"]
        self._loader = loader if isinstance(loader, Loader) else None
        if self._loader is None or state.global_step == 0 or args.ignore_data_skip:
            return
        if (position := saved.get("attributes", {}).get("feed")) is None:
            raise FeedError(
                "the checkpoint holds no feed's position; resume from one that "
                f"wavefeed.huggingface saved while it trained on a feed, {START_AGAIN}"
            )
        loader.load_state_dict(position)
        # Trainer derives its place in the epoch from the number of steps taken.
        accumulation = args.gradient_accumulation_steps
        epoch, steps = divmod(state.global_step, math.ceil(len(loader) / accumulation))
        done = len(loader) - loader.feed._native.remaining()
        if (loader.epoch, done) != (epoch, steps * accumulation):
            raise FeedError(
                f"Trainer would resume after {steps * accumulation} batches of epoch {epoch}, but "
                f"the feed was saved after {done} of epoch {loader.epoch}; resume with the number "
                f"of ranks and the gradient_accumulation_steps of the checkpoint, {START_AGAIN}"
            )


def _rows(feed: Feed[Any]) -> int:
    state = feed.state_dict()
    return int(state["epoch_size"] or state["rows"])
