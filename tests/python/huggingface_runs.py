"""Trains and evaluates a small Whisper in every way, and writes what this rank saw as JSON.

`test_huggingface.py` runs it on two ranks, in one launch, since the imports take the longest.
"""

import hashlib
import json
import sys
import warnings
from pathlib import Path

import accelerate
import torch
import transformers

import wavefeed
from wavefeed.huggingface import Accelerator, Collator, Seq2SeqTrainer

# A row's label is its id, so that a batch of labels says which rows it has.
QUERY = (
    "SELECT id, id AS text, number, spec_augment(crop(mel, 100)) AS mel FROM clips WHERE number < ?"
)
INPUTS = ["input_features", "attention_mask", "labels"]
WHISPER = "openai/whisper-tiny"


def small_whisper(frames=100):
    torch.manual_seed(0)
    config = transformers.WhisperConfig.from_pretrained(WHISPER)
    config.update({"d_model": 8, "max_source_positions": frames // 2, "dropout": 0.1})
    for half in ["encoder", "decoder"]:
        sizes = {"layers": 1, "attention_heads": 1, "ffn_dim": 8}
        config.update({f"{half}_{name}": size for name, size in sizes.items()})
    return transformers.WhisperForConditionalGeneration(config)


def digest(model):
    weights = b"".join(it.detach().numpy().tobytes() for it in model.parameters())
    return hashlib.sha256(weights).hexdigest()


def failure(action):
    try:
        action()
    except (AttributeError, TypeError, wavefeed.FeedError) as error:
        return str(error)
    return "no error"


class Recording(Seq2SeqTrainer):
    def training_step(self, model, inputs, *arguments):
        self.seen.append(inputs["labels"])
        return super().training_step(model, inputs, *arguments)


class Runs:
    def __init__(self, dataset, folder):
        self.data, self.folder = wavefeed.open(dataset), Path(folder)
        self.processor = transformers.AutoProcessor.from_pretrained(WHISPER)
        self.processor.feature_extractor = transformers.WhisperFeatureExtractor(chunk_length=1)
        self.collate = Collator(self.processor, small_whisper().config, audio="mel")

    def feed(self, rows=21, batch_size=2, **options):
        return self.data.feed(QUERY, [rows], batch_size=batch_size, map=self.collate, **options)

    def ids(self, labels):
        return [self.processor.decode(row[row >= 0], skip_special_tokens=True) for row in labels]

    def trainer(self, name, feed=None, kind=Recording, **options):
        options = {"num_train_epochs": 2, "save_steps": 1, "learning_rate": 0.01} | options
        arguments = transformers.Seq2SeqTrainingArguments(
            self.folder / name, use_cpu=True, disable_tqdm=True, **options
        )
        trainer = kind(small_whisper(), arguments, train_dataset=feed)
        trainer.seen = []
        return trainer

    def train(self, name, checkpoint=None, feed=None, **options):
        options = {"gradient_accumulation_steps": 2} | options
        trainer = self.trainer(name, self.feed() if feed is None else feed, **options)
        trainer.train(checkpoint and str(self.folder / checkpoint))
        trainer.accelerator.wait_for_everyone()
        return {"batches": list(map(self.ids, trainer.seen)), "weights": digest(trainer.model)}

    def evaluate(self, rows, batch_size, generates, **options):
        trainer = self.trainer(
            "evaluated", predict_with_generate=generates, generation_max_length=8
        )
        trainer.compute_metrics = lambda results: {
            "ids": self.ids(results.label_ids),
            "tokens": results.predictions[:, :3].tolist(),
        }
        if not generates:
            trainer.preprocess_logits_for_metrics = lambda logits, _: logits[0].argmax(-1)
        trainer.log = lambda *_: None
        feed = self.feed(rows, batch_size, **options)
        results = [trainer.evaluate(feed, metric_key_prefix="test"), trainer.predict(feed).metrics]
        return [{name: it[f"test_{name}"] for name in ["ids", "tokens", "loss"]} for it in results]

    def evaluations(self):
        return {
            "uneven": self.evaluate(11, 4, False, tail="drop"),
            "one by one": self.evaluate(3, 1, True),
            "one row": self.evaluate(1, 4, False),
        }

    def accelerate(self, resumes):
        accelerator = Accelerator(cpu=True, gradient_accumulation_steps=4)
        model = small_whisper()
        optimiser = torch.optim.AdamW(model.parameters(), lr=0.01)
        model, optimiser, train = accelerator.prepare(model, optimiser, self.feed())
        if resumes:
            accelerator.load_state(self.folder / "state")
        batches, updates = [], []
        for _ in range(train.epoch, 2):
            for batch in train:
                with accelerator.accumulate(model):
                    accelerator.backward(model(**{name: batch[name] for name in INPUTS}).loss)
                    optimiser.step()
                    optimiser.zero_grad()
                batches.append(batch["id"])
                updates.append(accelerator.sync_gradients)
                if len(batches) == 4 and not resumes:
                    accelerator.save_state(self.folder / "state")
        return {"batches": batches, "updates": updates, "weights": digest(model)}

    def schedule(self):
        accelerator, feed = Accelerator(cpu=True), self.feed(8, 1)
        optimiser = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=1)
        steps = len(feed) * accelerator.num_processes
        scheduler = transformers.get_scheduler("linear", optimiser, 0, steps)
        with warnings.catch_warnings(record=True) as caught:
            optimiser, feed, scheduler = accelerator.prepare(optimiser, feed, scheduler)
        rates = []
        for _ in feed:
            with accelerator.accumulate():
                rates += scheduler.get_last_lr()
                optimiser.step()
                scheduler.step()
        return {"rates": rates, "said": " ".join(str(it.message) for it in caught)}

    def gather(self, *arguments, **options):
        accelerator = Accelerator(cpu=True)
        valid = accelerator.prepare(self.feed(*arguments, **options))
        steps = [accelerator.gather_for_metrics((it["id"], it["number"])) for it in valid]
        return [[id, int(number)] for step in steps for id, number in zip(*step, strict=True)]

    def wrong_ways(self):
        class Wrapped(torch.utils.data.IterableDataset):
            def __iter__(_):
                return iter(self.feed())

        class Overriding(transformers.Trainer):
            def get_train_dataloader(self):
                return self.train_dataset

        def prepared(dispatches):
            config = accelerate.DataLoaderConfiguration(dispatch_batches=dispatches)
            loader = torch.utils.data.DataLoader(Wrapped(), collate_fn=lambda rows: rows[0])
            accelerator = accelerate.Accelerator(cpu=True, dataloader_config=config)
            # With dispatching only the first rank reads, and it stops before it sends anything.
            if accelerator.is_main_process or not dispatches:
                list(accelerator.prepare(loader))

        def backward():
            accelerator = Accelerator(cpu=True)
            for _ in accelerator.prepare(self.feed(tail="keep")):
                accelerator.backward(torch.ones((), requires_grad=True))

        def in_a_loader():
            Accelerator(cpu=True).prepare(torch.utils.data.DataLoader(self.feed(), None))

        saved = "whole/checkpoint-1"
        ways = {
            "stock": lambda: self.train("wrong", kind=transformers.Trainer),
            "stock resume": lambda: self.train("wrong", saved, kind=Overriding),
            "sharded": lambda: prepared(False),
            "dispatched": lambda: prepared(True),
            "in a loader": in_a_loader,
            "other seed": lambda: self.train("wrong", saved, self.feed(seed=1)),
            "other steps": lambda: self.train("wrong", saved, gradient_accumulation_steps=3),
            "all rows": lambda: self.train("wrong", feed=self.feed(world_size=1)),
            "uneven": lambda: self.train("wrong", feed=self.feed(tail="keep")),
            "uneven backward": backward,
            "weighted": lambda: self.evaluate(9, 2, False, weight="number + 1"),
        }
        return {name: failure(way) for name, way in ways.items()}


if __name__ == "__main__":
    runs = Runs(*sys.argv[1:])
    seen = {
        "whole": runs.train("whole"),
        **{
            f"from {step}": runs.train("resumed", f"whole/checkpoint-{step}", save_strategy="no")
            for step in [2, 3, 4]
        },
        "evaluations": runs.evaluations(),
        "accelerate": runs.accelerate(resumes=False),
        "accelerate resumed": runs.accelerate(resumes=True),
        "schedule": runs.schedule(),
        "gathered": [runs.gather(11, 4), runs.gather(3, 1, tail="keep")],
        "wrong": runs.wrong_ways(),
    }
    (runs.folder / f"{torch.distributed.get_rank()}.json").write_text(json.dumps(seen))
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()
