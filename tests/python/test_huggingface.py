"""Feeds under the real Trainer and Accelerate, on one rank and on two."""

import json
import os
import shutil

import huggingface_runs
import numpy as np
import pytest
import seaweed
import torch
import transformers
from huggingface_runs import WHISPER, Runs, small_whisper
from test_manual import ROOT, adapted, bash, blocks

import wavefeed
from wavefeed.huggingface import Collator, Trainer

WAVES = "SELECT id, text, wave, sample_rate(wave) AS sampling_rate FROM clips WHERE number < 3"


def first_ids(count):
    return [f"clip{number:02}" for number in range(count)]


@pytest.fixture(scope="module")
def runs(dataset, tmp_path_factory):
    return Runs(dataset, tmp_path_factory.mktemp("one"))


@pytest.fixture(scope="module")
def ranks(python, dataset, tmp_path_factory):
    """What each of two ranks saw. Their 21 rows make six batches each, and so three updates."""
    folder, (port,) = tmp_path_factory.mktemp("two"), seaweed.free_ports(1)
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2"]
    address = ["--master-addr=127.0.0.1", f"--master-port={port}"]
    env = os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
    python(*launcher, *address, huggingface_runs.__file__, dataset, folder, env=env)
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in range(2)]


@pytest.fixture(scope="module")
def speech(clips, tmp_path_factory):
    """A folder with a manifest for training and one for validation."""
    folder = tmp_path_factory.mktemp("manifests")
    for name, rows in [("train", clips[:10]), ("dev", clips[10:13])]:
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return folder


@pytest.mark.parametrize("run", ["whole", "accelerate"])
def test_two_ranks_train_on_every_row_once_in_each_epoch(ranks, run):
    epochs = [
        [id for rank in ranks for batch in rank[run]["batches"][part] for id in batch]
        for part in [np.s_[:6], np.s_[6:]]
    ]
    assert sorted(epochs[0]) == sorted(epochs[1]) == first_ids(21)
    assert epochs[0] != epochs[1]
    assert ranks[0][run]["weights"] == ranks[1][run]["weights"]
    assert ranks[0][run]["weights"] != huggingface_runs.digest(small_whisper())


@pytest.mark.parametrize(
    ("whole", "resumed", "done"),
    [
        ("whole", "from 2", 4),
        ("whole", "from 3", 6),
        ("whole", "from 4", 8),
        ("accelerate", "accelerate resumed", 4),
    ],
)
def test_a_resume_gives_the_same_batches_and_weights(ranks, whole, resumed, done):
    for rank in ranks:
        assert rank[resumed]["batches"] == rank[whole]["batches"][done:]
        assert rank[resumed]["weights"] == rank[whole]["weights"]


def test_accumulated_gradients_are_applied_at_the_end_of_an_epoch(ranks):
    assert ranks[1]["accelerate"]["updates"] == [False, False, False, True, False, True] * 2


def test_a_prepared_scheduler_gets_a_warning_whose_advice_is_right(ranks):
    assert "multiplied by accelerator.num_processes" in ranks[0]["schedule"]["said"]
    assert ranks[0]["schedule"]["rates"] == [1, 0.75, 0.5, 0.25]


def test_two_ranks_evaluate_every_row_once_as_one_rank_does(ranks, runs):
    alone = runs.evaluations()
    for name, rows in [("uneven", 11), ("one by one", 3), ("one row", 1)]:
        expected = alone[name][0] | {"loss": pytest.approx(alone[name][0]["loss"], rel=1e-5)}
        assert expected["ids"] == first_ids(rows)
        assert [rank["evaluations"][name] for rank in ranks] == [[expected] * 2] * 2

    model, total = small_whisper().eval(), 0
    for batch in runs.feed(11, 4, shuffle=False):
        loss = model(**{name: batch[name] for name in huggingface_runs.INPUTS}).loss
        total += loss.item() * len(batch["id"])
    assert alone["uneven"][0]["loss"] == pytest.approx(total / 11, rel=1e-5)


def test_accelerate_gathers_every_row_once(ranks):
    for rank in ranks:
        for rows, gathered in zip([11, 3], rank["gathered"], strict=True):
            assert sorted(gathered) == [[id, n] for n, id in enumerate(first_ids(rows))]


@pytest.mark.parametrize(
    ("way", "words"),
    [
        ("stock", ["no index", "wavefeed.huggingface"]),
        ("stock resume", ["saved state", "wavefeed.huggingface"]),
        ("sharded", ["divide them again", "wavefeed.huggingface"]),
        ("dispatched", ["divide them again", "wavefeed.huggingface"]),
        ("in a loader", ["no index", "wavefeed.huggingface"]),
        ("other seed", ["seed"]),
        ("other steps", ["after 3 batches", "after 2", "gradient_accumulation_steps"]),
        ("all rows", ["rank 0 of 1", "without rank and world_size"]),
        ("uneven", ["another tail"]),
        ("uneven backward", ["another tail"]),
        ("weighted", ["every row once", "weight"]),
    ],
)
def test_a_wrong_way_stops_and_names_the_right_one(ranks, way, words):
    said = ranks[0]["wrong"][way]
    assert [word for word in words if word not in said] == [], said


def test_a_feed_that_each_worker_makes_for_itself_stops(script, dataset):
    printed = script(
        """
        import sys, torch, wavefeed
        class Wrapped(torch.utils.data.IterableDataset):
            def __iter__(self):
                return iter(wavefeed.open(sys.argv[1]).feed("SELECT id FROM clips", batch_size=9))
        workers = dict(num_workers=2, multiprocessing_context="fork")
        try:
            list(torch.utils.data.DataLoader(Wrapped(), None, **workers))
        except wavefeed.FeedError as error:
            print(error)
        """,
        dataset,
    )
    assert "repeated or lost" in printed


def test_arguments_that_would_do_nothing_are_refused(runs):
    arguments = runs.trainer("unused").args
    with pytest.raises(TypeError, match="map="):
        Trainer(small_whisper(), arguments, list, runs.feed())
    with pytest.raises(TypeError, match=r"none of the feed's columns.*Collator"):
        runs.train("unused", feed=runs.data.feed("SELECT mel FROM clips", batch_size=2))


def test_the_collator_gives_whisper_what_its_processor_does(dataset):
    processor = transformers.AutoProcessor.from_pretrained(WHISPER, language="en")
    config = transformers.AutoConfig.from_pretrained(WHISPER)
    data = wavefeed.open(dataset)
    rows = data[:3]
    expected = processor(rows["wave"], sampling_rate=16_000, return_attention_mask=True)
    features = WAVES.replace(" wave,", " log_mel(pad(wave, 480000), preset => 'whisper') AS wave,")
    for query in [WAVES, features]:
        collate = Collator(processor, config, audio="wave")
        (batch,) = data.feed(query, batch_size=3, shuffle=False, map=collate)
        np.testing.assert_allclose(batch["input_features"], expected["input_features"], atol=1e-3)
        assert (
            np.abs(batch["attention_mask"].numpy() - expected["attention_mask"]).sum(1).max() <= 1
        )
        for labels, text in zip(batch["labels"].tolist(), rows["text"], strict=True):
            start, *tokens = processor.tokenizer(text)["input_ids"]
            assert start == config.decoder_start_token_id
            assert labels == tokens + [-100] * (len(labels) - len(tokens))

    for old, new, message in [
        (", sample_rate(wave) AS sampling_rate", "", "16000 Hz"),
        ("clips", "(SELECT * REPLACE (resample(wave, 8000) AS wave) FROM clips)", "16000 Hz"),
        (" wave,", " pad(wave, 9) AS other,", "needs the column `wave`"),
        (" wave,", " mel AS wave,", "3000 frames"),
        (" text,", " nullif(text, 'north') AS text,", "row clip00 has no `text`"),
    ]:
        with pytest.raises(ValueError, match=message):
            list(data.feed(WAVES.replace(old, new), batch_size=3, map=collate))


def test_a_classifier_trains_on_waveforms_with_a_mask(dataset, tmp_path):
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.Wav2Vec2Config(**sizes, intermediate_size=8, conv_dim=[4] * 7)
    extractor = transformers.Wav2Vec2FeatureExtractor(return_attention_mask=True)
    collate = Collator(extractor, config, audio="wave", text=None)
    data = wavefeed.open(dataset)
    query = WAVES.replace("text", "number % 2 AS label")
    feed = data.feed(query, batch_size=3, shuffle=False, map=collate)
    (batch,) = feed
    for values, mask, wave in zip(
        batch["input_values"], batch["attention_mask"], data[:3]["wave"], strict=True
    ):
        np.testing.assert_allclose(
            values[mask.bool()], (wave - wave.mean()) / wave.std(), atol=1e-3
        )

    arguments = transformers.TrainingArguments(tmp_path, use_cpu=True, save_strategy="no")
    model = transformers.Wav2Vec2ForSequenceClassification(config)
    trainer = Trainer(model, arguments, train_dataset=feed)
    assert trainer.train().global_step == 3
    assert trainer.predict(feed).label_ids.tolist() == [0, 1, 0]


def test_the_manuals_page_runs(speech, binary, tmp_path, monkeypatch):
    """With a small random model in place of the one that the example trains."""
    monkeypatch.chdir(shutil.copytree(speech, tmp_path / "work"))
    monkeypatch.setenv("PATH", str(binary.parent), prepend=os.pathsep)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    small_whisper(frames=3000).save_pretrained("small")
    page = ROOT / "docs/huggingface.md"
    bash("".join(blocks(page, "sh")))
    names = {}
    exec(
        adapted(
            "".join(blocks(page, "python")), {"from_pretrained(name)": "from_pretrained('small')"}
        ),
        names,
    )
    assert names["trainer"].state.global_step == 3
    assert names["ids"] == ["clip10", "clip11", "clip12"]


def test_the_example_fine_tunes_whisper(speech, command, python, tmp_path):
    sources = [f"train={speech}/train.jsonl", f"valid={speech}/dev.jsonl"]
    command("build", *sources, tmp_path / "a.lance", "--recipe", "whisper")
    example = [ROOT / "examples/whisper_trainer.py", tmp_path / "a.lance", tmp_path / "run"]
    done = python(*example, "--batch-size", 2, "--steps", 3)
    metrics = json.loads(done.stdout.splitlines()[-1])
    assert metrics["after_rows"] == 3
    assert metrics["after_loss"] < 0.8 * metrics["before_loss"]


def test_importing_wavefeed_imports_no_framework(script):
    loaded = script("import sys, wavefeed; print(*sys.modules)").split()
    assert "wavefeed" in loaded
    assert {"torch", "transformers", "accelerate"}.isdisjoint(loaded)
