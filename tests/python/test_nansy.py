"""NANSY trains with a frozen encoder. `tests/train/encoder.rs` checks that encoder's states."""

import json
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers

import wavefeed
from bench.networks.nansy_layers import Nansy

RECIPE = (Path(__file__).parents[2] / "recipes/nansy/train.toml").read_text()
WIDTH, HIDDEN_SIZE = 8, 16
NARROW = {"width = 128": f"width = {WIDTH}", "content_layer = 12": "content_layer = 2"}


def save_encoder(folder, seed=0, hidden_size=HIDDEN_SIZE):
    """Three layers of XLSR's layout, with random weights."""
    torch.manual_seed(seed)
    config = transformers.Wav2Vec2Config(
        hidden_size=hidden_size,
        intermediate_size=16,
        num_attention_heads=2,
        num_hidden_layers=3,
        conv_dim=[8] * 7,
        num_conv_pos_embeddings=4,
        feat_extract_norm="layer",
        do_stable_layer_norm=True,
        initializer_range=0.3,
    )
    transformers.Wav2Vec2ForPreTraining(config).save_pretrained(folder)
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(folder)
    return folder


@pytest.fixture
def encoder(tmp_path):
    return save_encoder(tmp_path / "encoder")


def build(command, folder, **splits):
    """Builds from NANSY's own lists of `path|text|speaker`."""
    for split, rows in splits.items():
        lines = (f"{row['audio_filepath']}|{row['text']}|{row['speaker']}" for row in rows)
        (folder / f"{split}.txt").write_text("\n".join(lines))
    sources = (f"{split}={folder / split}.txt" for split in splits)
    command("build", *sources, folder / "voices.lance", "--recipe", "nansy")
    return folder / "voices.lance"


@pytest.fixture(scope="module")
def voices(command, clips, tmp_path_factory):
    return build(command, tmp_path_factory.mktemp("nansy"), train=clips[1:7], valid=clips[7:10])


@pytest.fixture
def train(command, voices, tmp_path):
    """Trains a narrow network into a folder, and gives the result, or with `fails` the error."""

    def train(run, *options, edits=None, fails=False, dataset=voices):
        text = RECIPE
        for old, new in (NARROW | (edits or {})).items():
            assert old in text
            text = text.replace(old, new)
        (tmp_path / "train.toml").write_text(text)
        fixed = ["--recipe", tmp_path / "train.toml", "--device", "flex", "--batch-size", 2]
        arguments = ["train", dataset, *fixed, "--json", "-o", tmp_path / run, *options]
        done = command(*arguments, check=not fails)
        assert done.returncode == int(fails), done.stderr
        return done.stderr if fails else json.loads(done.stdout)

    return train


def weights(run):
    return safetensors.torch.load((run / "model.safetensors").read_bytes())


def test_the_networks_have_their_published_sizes(train, tmp_path):
    wide = save_encoder(tmp_path / "wide", hidden_size=1024)
    result = train("run", "--encoder", wide, "--steps", 1, edits={"width = 128": "width = 128"})
    sizes = Counter()
    for name, values in weights(tmp_path / "run").items():
        sizes[name.split(".")[0]] += 0 if "running_" in name else values.numel()
    assert sizes == {
        "speaker": 7_825_536,
        "filter": 2_870_790,
        "source": 2_372_102,
        "discriminator": 754_561,
    }
    assert result["parameters"] == sizes.total()


def in_pytorch(run):
    network, stored = Nansy(HIDDEN_SIZE, WIDTH), weights(run)
    network.load_state_dict({k: v.squeeze(2) if v.ndim == 4 else v for k, v in stored.items()})
    return network


def test_it_learns_and_validates_as_pytorch_does(train, voices, encoder, tmp_path):
    result = train("run", "--encoder", encoder, "--epochs", 8, edits={"1e-4": "0.02"})
    lines = map(json.loads, (tmp_path / "run/metrics.jsonl").read_text().splitlines())
    losses = [line["valid/mel_l1"] for line in lines if "valid/mel_l1" in line]
    assert losses[-1] < losses[0] - 1

    (batch,) = wavefeed.open(voices).feed(recipe="nansy", split="valid")
    model = transformers.Wav2Vec2Model.from_pretrained(encoder).eval()
    extractor = transformers.Wav2Vec2FeatureExtractor.from_pretrained(encoder)

    def state(key, layer):
        inputs = extractor(list(batch[key]), sampling_rate=16_000, return_tensors="pt")
        return model(inputs.input_values, output_hidden_states=True).hidden_states[layer].mT

    network = in_pytorch(tmp_path / "run").eval()
    mel, yingram = (torch.tensor(batch[key]).mT for key in ("gt_mel_22k", "yingram"))
    speaker = network.speaker(state("gt_audio_16k", 1))
    generated = network(state("gt_audio_16k_f", 2), yingram, mel, speaker)
    expected = {"mel_l1": generated - mel, "energy_l1": mel.mean(1, keepdim=True) - mel}
    expected = {name: error.abs().mean().item() for name, error in expected.items()}
    assert result["metrics"] == pytest.approx(expected, rel=1e-4)


def test_a_step_moves_every_network(train, encoder, tmp_path):
    train("still", "--encoder", encoder, "--steps", 1, edits={"1e-4": "0"})
    train("moved", "--encoder", encoder, "--steps", 1)
    before, after = weights(tmp_path / "still"), weights(tmp_path / "moved")
    matrices = [name for name, values in before.items() if values.ndim > 1]
    # Adam's first step is the learning rate, so twice that would show a second update.
    moves = {name: (after[name] - before[name]).abs().max().item() for name in matrices}
    assert moves == pytest.approx(dict.fromkeys(matrices, 1e-4), rel=0.1)


def test_a_run_resumes_exactly_and_only_with_its_encoder(train, encoder, tmp_path):
    whole = train("whole", "--encoder", encoder, "--steps", 4)
    train("run", "--encoder", encoder, "--steps", 1)
    train("run", "--resume", "--steps", 3)

    moved, more = shutil.move(encoder, tmp_path / "moved"), ["--resume", "--steps", 4]
    assert f"the encoder {encoder}: it is not a folder" in train("run", *more, fails=True)
    save_encoder(encoder, seed=1)
    assert "began with another encoder" in train("run", *more, fails=True)
    set_keys(save_encoder(encoder) / "preprocessor_config.json", do_normalize=False)
    assert "began with another encoder" in train("run", *more, "--encoder", encoder, fails=True)

    assert train("run", *more, "--encoder", moved)["metrics"] == whole["metrics"]
    torch.testing.assert_close(
        weights(tmp_path / "run"), weights(tmp_path / "whole"), rtol=0, atol=0
    )


def test_no_checkpoint_holds_the_encoder_and_later_layers_are_not_read(train, encoder, tmp_path):
    tensors = weights(encoder)
    needed = {name: values for name, values in tensors.items() if "encoder.layers.2" not in name}
    assert len(needed) < len(tensors)
    safetensors.torch.save_file(needed, encoder / "model.safetensors")
    train("run", "--encoder", encoder, "--steps", 1)
    stored = (tmp_path / "run/checkpoints/step-1/model.bpk").read_bytes()
    assert weights(tmp_path / "run")["source.join.weight"].numpy().tobytes() in stored
    assert (
        tensors["wav2vec2.encoder.layers.0.attention.q_proj.weight"].numpy().tobytes() not in stored
    )


def test_a_pickled_encoder_is_converted_by_the_command_in_the_error(train, encoder):
    train("run", "--encoder", encoder, "--steps", 1)
    torch.save(weights(encoder), encoder / "pytorch_model.bin")
    (encoder / "model.safetensors").unlink()
    (advice,) = re.findall("python -c .*", train("run", "--resume", fails=True))
    assert advice in (Path(__file__).parents[2] / "docs/systems/nansy.md").read_text()
    subprocess.run(advice, shell=True, cwd=encoder, check=True)
    assert train("run", "--resume", "--steps", 2)["steps"] == 2


def set_keys(path, **keys):
    path.write_text(json.dumps(json.loads(path.read_text()) | keys))


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("config.json", {"model_type": "hubert"}, '`model_type` is "hubert"'),
        ("config.json", {"num_hidden_layers": 1}, "lower `content_layer`"),
        ("config.json", {"intermediate_size": 8}, "is [16, 16], and by config.json [8, 16]"),
        ("config.json", {"conv_bias": True}, "no `wav2vec2.feature_extractor.conv_layers.0.conv.b"),
        ("config.json", {"conv_stride": [5]}, "must have one length"),
        ("config.json", {"conv_stride": [100] * 7}, "too few for one frame"),
        ("config.json", {"num_attention_heads": 3}, "must divide `hidden_size`"),
        ("config.json", {"hidden_act": "relu"}, 'must be "gelu"'),
        ("config.json", {"adapter_attn_dim": 16}, "adapters"),
        ("preprocessor_config.json", {"sampling_rate": 8000}, "must be 16000"),
        ("preprocessor_config.json", None, "has no preprocessor_config.json"),
        ("model.safetensors", None, "has no model.safetensors; download"),
        ("model.safetensors", "version 1\noid sha256:0\nsize 1269737156\n", "download it again"),
    ],
)
def test_a_wrong_encoder_names_its_fault(train, encoder, tmp_path, file, change, message):
    if change is None:
        (encoder / file).unlink()
    elif isinstance(change, str):
        (encoder / file).write_text(change)
    else:
        set_keys(encoder / file, **change)
    assert message in train("run", "--encoder", encoder, fails=True)
    assert not (tmp_path / "run").exists()


def test_another_network_takes_no_encoder(train, encoder):
    edits = {'"nansy"': '"segan"', "content_layer = 12": "", "speaker_layer = 1": ""}
    assert "leave out --encoder" in train("run", "--encoder", encoder, edits=edits, fails=True)


@pytest.mark.parametrize("split", ["train", "valid"])
def test_a_split_of_one_speaker_is_refused(command, clips, train, encoder, tmp_path, split):
    splits = {"train": clips[1:3], "valid": clips[5:7], split: [clips[0], clips[4]]}
    dataset = build(command, tmp_path, **splits)
    message = train("run", "--encoder", encoder, dataset=dataset, fails=True)
    assert f"other speakers of the same split, and the split {split} has fewer" in message


@pytest.mark.parametrize("split", ["train", "valid"])
def test_negatives_are_fresh_and_of_another_speaker_in_the_split(voices, split):
    dataset = wavefeed.open(voices)
    columns = "id, speaker, split, to_list(audio_22k) AS high, to_list(audio_16k) AS low"
    rows = {row["id"]: row for row in dataset.sql(f"SELECT {columns} FROM clips").to_pylist()}

    def source(crop, column):
        stored = {name: np.float32(row[column]).tobytes() for name, row in rows.items()}
        (name,) = (name for name, samples in stored.items() if crop[:20_000].tobytes() in samples)
        return name

    feed, pairs = dataset.feed(recipe="nansy", split=split), set()
    for _ in range(4):
        (batch,) = feed
        for nth, name in enumerate(batch["id"]):
            other = source(batch["gt_audio_22k_negative"][nth], "high")
            assert other == source(batch["gt_audio_16k_negative"][nth], "low")
            assert rows[other]["speaker"] != rows[name]["speaker"]
            assert rows[other]["split"] == split
            pairs.add((name, other))
    assert len(pairs) > len(batch["id"])


def test_the_yingram_is_that_of_the_perturbed_crop(voices):
    (batch,) = wavefeed.open(voices).feed(recipe="nansy", split="valid")
    periods = 22_050 / (440 * 2 ** ((np.arange(5, 85)[19:69] - 69) / 12))
    assert batch["yingram"].shape == (3, 128, 50)
    for wave, yingram in zip(batch["gt_audio_22k_g"], batch["yingram"], strict=True):
        x, lags = wave[20 * 256 :][:2048].astype(float), np.arange(1, 1024)
        difference = np.array([np.square(x[lag:] - x[:-lag]).sum() for lag in lags])
        expected = np.interp(periods, lags, difference * lags / difference.cumsum())
        np.testing.assert_allclose(yingram[20], expected, atol=1e-3)
