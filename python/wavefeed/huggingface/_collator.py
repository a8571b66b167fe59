"""Turns a feed's batch into the inputs of one of Hugging Face's audio models."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from wavefeed._feed import Batch
from wavefeed._torch import as_tensors

# The label that Hugging Face's losses leave out.
IGNORED = -100


class Collator:
    """A feed's `map` that adds the model's audio input, its `attention_mask` and padded `labels`.

    Args:
        processor: The model's processor or, with `text=None`, its feature extractor.
        config: The model's `config`.
        audio: The column of the model's features, or of waveforms for the feature extractor.
            Waveforms need their rate in the column `sampling_rate`.
        text: The column that is tokenised as `labels`, or None for no text.
    """

    def __init__(
        self, processor: Any, config: Any, *, audio: str, text: str | None = "text"
    ) -> None:
        self._extractor = getattr(processor, "feature_extractor", processor)
        self._tokenizer = getattr(processor, "tokenizer", None)
        if text is not None and self._tokenizer is None:
            raise TypeError("labels from text need a processor with a tokenizer; or pass text=None")
        self._audio, self._text = audio, text
        self._is_whisper = config.model_type == "whisper"
        self._decoder_start = config.decoder_start_token_id if config.is_encoder_decoder else None

    def __call__(self, batch: Batch) -> Batch:
        batch = as_tensors(batch)
        names = [self._audio, f"{self._audio}_lengths", self._text]
        if missing := [name for name in names if name is not None and name not in batch]:
            raise ValueError(
                f"Collator needs the column `{missing[0]}`; the batch has {list(batch)}"
            )
        audio, lengths = batch.pop(self._audio), batch.pop(f"{self._audio}_lengths")
        # A feed gives 16-bit PCM for `quantize(x, 'i16')`.
        audio = audio / 32768 if audio.dtype == torch.int16 else audio.float()
        if audio.ndim == 2:
            batch |= self._of_waveforms(audio, lengths, batch.get("sampling_rate"))
        else:
            batch |= self._of_features(audio, lengths)
        if self._text is not None:
            batch["labels"] = self._labels(batch[self._text], batch.get("id"))
        return batch

    def _of_waveforms(self, waves: torch.Tensor, lengths: torch.Tensor, rates: Any) -> Batch:
        rate, name = self._extractor.sampling_rate, self._audio
        if rates is None or any(given != rate for given in rates):
            raise ValueError(
                f"the model takes waveforms at {rate} Hz; resample `{name}` to that, and select "
                f"sample_rate({name}) AS sampling_rate beside it"
            )
        options: dict[str, Any] = {"padding": "longest"}
        if self._is_whisper:
            if lengths.max() > self._extractor.n_samples:
                raise ValueError(
                    f"Whisper hears {self._extractor.n_samples / rate:g} s, and would cut off the "
                    f"rest of a longer `{name}`; leave such rows out with WHERE"
                )
            options = {"return_attention_mask": True}
        rows = [wave[:length].numpy() for wave, length in zip(waves, lengths, strict=True)]
        return dict(self._extractor(rows, sampling_rate=rate, return_tensors="pt", **options))

    def _of_features(self, features: torch.Tensor, lengths: torch.Tensor) -> Batch:
        name, bins = self._audio, self._extractor.feature_size
        input_name = self._extractor.model_input_names[0]
        if features.ndim != 3 or features.shape[2] != bins or input_name != "input_features":
            raise ValueError(
                f"`{name}` has the shape {list(features.shape)}, which is neither mono waveforms "
                "nor the model's features"
            )
        mask = (torch.arange(features.shape[1]) < lengths[:, None]).long()
        if self._is_whisper:
            if features.shape[1] != (frames := self._extractor.nb_max_frames):
                raise ValueError(
                    f"Whisper takes {frames} frames; select pad({name}, {frames}) AS {name}, "
                    f"WHERE frames({name}) <= {frames}"
                )
            features = features.transpose(1, 2).contiguous()
        return {input_name: features, "attention_mask": mask}

    def _labels(self, texts: list[str | None], ids: list[str] | None) -> torch.Tensor:
        if None in texts:
            row = "a row" if ids is None else f"row {ids[texts.index(None)]}"
            raise ValueError(f"{row} has no `{self._text}`; leave such rows out with WHERE")
        assert self._tokenizer is not None
        rows = self._tokenizer(texts)["input_ids"]
        # The model puts the decoder's start token before the labels itself.
        rows = [row[1:] if row[:1] == [self._decoder_start] else row for row in rows]
        labels = np.full((len(rows), max(1, *map(len, rows))), IGNORED, np.int64)
        for padded, row in zip(labels, rows, strict=True):
            padded[: len(row)] = row
        return torch.from_numpy(labels)
