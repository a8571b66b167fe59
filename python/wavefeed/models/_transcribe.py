"""Speech recognition with a transformers model."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import wavefeed
from wavefeed.models._loading import (
    WHERE,
    Location,
    require,
    transformers_files,
    transformers_folder,
)
from wavefeed.models._waveform import samples

# The convolutions of wav2vec 2.0 and its relatives fail on less than one window.
SHORTEST_SECONDS = 0.025


@wavefeed.function(
    name="transcribe", batch_size=16, version=1, files=transformers_files, ignore=WHERE
)
class Transcribe:
    """`transcribe(x)`: the text of a waveform at the model's rate, which is usually 16 kHz.

    Args:
        model: A folder or hub repository with Whisper, or another model that the speech
            recognition pipeline of transformers runs.
        language: For a multilingual Whisper, such as "en"; by default detected in each clip.
        dtype: The type that the model computes in, such as "float16".
        revision: The hub repository's branch, tag or commit.
        device: A PyTorch device.
    """

    def __init__(
        self,
        model: Location = "openai/whisper-small",
        *,
        language: str | None = None,
        dtype: str = "float32",
        revision: str | None = None,
        device: str = "cpu",
    ) -> None:
        transformers, folder = require("transformers"), transformers_folder(model, revision)
        self._features = transformers.AutoFeatureExtractor.from_pretrained(folder)
        self._language, self._pipeline = language, None
        if transformers.AutoConfig.from_pretrained(folder).model_type == "whisper":
            whisper = transformers.WhisperForConditionalGeneration
            self._whisper = whisper.from_pretrained(folder, dtype=dtype).to(device)
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        elif language is not None:
            raise ValueError(f"only Whisper takes a language, and {model} is another model")
        else:
            task = "automatic-speech-recognition"
            self._pipeline = transformers.pipeline(task, str(folder), dtype=dtype, device=device)

    def __call__(self, x: list[wavefeed.Tensor]) -> list[str]:
        rate = self._features.sampling_rate
        clips = [samples(each, rate, "transcribe") for each in x]
        texts = dict.fromkeys(
            (i for i, clip in enumerate(clips) if len(clip) < SHORTEST_SECONDS * rate), ""
        )
        rest = [index for index in range(len(clips)) if index not in texts]
        if self._pipeline is not None:
            # Padding changes the results of models such as wav2vec 2.0, so each clip goes alone.
            texts |= {index: self._pipeline(clips[index])["text"] for index in rest}
        else:
            # Whisper pads every short clip to 30 s, whatever else is in the batch.
            short = [index for index in rest if len(clips[index]) <= self._features.n_samples]
            if short:
                texts |= zip(short, self._generate([clips[i] for i in short]), strict=True)
            for index in set(rest) - set(short):
                (texts[index],) = self._generate([clips[index]], long_form=True)
        return [texts[index].strip() for index in range(len(clips))]

    def _generate(self, clips: list[NDArray[np.float32]], long_form: bool = False) -> list[str]:
        options: dict[str, Any] = {"truncation": False, "padding": "longest"} if long_form else {}
        inputs = self._features(
            clips,
            sampling_rate=self._features.sampling_rate,
            return_tensors="pt",
            return_attention_mask=True,
            **options,
        ).to(self._whisper.device, self._whisper.dtype)
        with require("torch").inference_mode():
            tokens = self._whisper.generate(
                **inputs, language=self._language, return_timestamps=long_form
            )
        return list(self._tokenizer.batch_decode(tokens, skip_special_tokens=True))
