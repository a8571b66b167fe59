"""The tokens of a neural audio codec."""

import math

import wavefeed
from wavefeed.models._loading import (
    WHERE,
    Location,
    require,
    transformers_files,
    transformers_folder,
)
from wavefeed.models._waveform import samples


@wavefeed.function(name="codec_tokens", version=1, files=transformers_files, ignore=WHERE)
class CodecTokens:
    """`codec_tokens(x)`: the tokens `[frames, codebooks]` of a waveform at the codec's rate.

    Args:
        model: A folder or hub repository with Mimi, DAC or a mono EnCodec, for transformers.
        codebooks: How many of the first codebooks to keep; by default all.
        revision: The hub repository's branch, tag or commit.
        device: A PyTorch device.
    """

    def __init__(
        self,
        model: Location = "kyutai/mimi",
        *,
        codebooks: int | None = None,
        revision: str | None = None,
        device: str = "cpu",
    ) -> None:
        transformers, folder = require("transformers"), transformers_folder(model, revision)
        config = transformers.AutoConfig.from_pretrained(folder)
        self._rate = getattr(config, "sampling_rate", 0)
        if config.model_type == "mimi":
            self._hop, most = round(self._rate / config.frame_rate), config.num_quantizers
            self._options = {"num_quantizers": codebooks}
        elif config.model_type == "dac":
            self._hop, most = math.prod(config.downsampling_ratios), config.n_codebooks
            self._options = {"n_quantizers": codebooks}
        elif config.model_type == "encodec" and not (config.chunk_length_s or config.normalize):
            self._hop, most = math.prod(config.upsampling_ratios), config.num_quantizers
            self._options = {"bandwidth": max(config.target_bandwidths)}
        else:
            raise ValueError(f"{model} is not Mimi, DAC, or an EnCodec without chunks and scales")
        if codebooks is not None and not 1 <= codebooks <= most:
            raise ValueError(f"codebooks is {codebooks}, and {model} has from 1 to {most}")
        self._codebooks = codebooks
        self._features = transformers.AutoFeatureExtractor.from_pretrained(folder)
        self._model = transformers.AutoModel.from_pretrained(folder, dtype="float32").to(device)

    # These encoders ignore a padding mask, so a clip's last tokens would depend on its batch.
    def __call__(self, x: wavefeed.Tensor) -> wavefeed.Tensor:
        audio = samples(x, self._rate, "codec_tokens")
        if not len(audio):
            raise wavefeed.Reject("there is no audio to encode")
        inputs = self._features(audio, sampling_rate=self._rate, return_tensors="pt")
        with require("torch").inference_mode():
            values = inputs["input_values"].to(self._model.device)
            codes = self._model.encode(values, **self._options).audio_codes
        tokens = codes.reshape(codes.shape[-2:])[: self._codebooks].T
        return wavefeed.Tensor(tokens.cpu().numpy(), rate=self._rate, hop=self._hop)
