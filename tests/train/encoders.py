"""Writes wav2vec 2.0 folders for encoder.rs, and the hidden states that `transformers` gives.

The standard output lists each case as `[folder, layer, file of the expected state]`.
"""

import json
import subprocess
from pathlib import Path

import safetensors.torch
import soundfile
import soxr
import torch
import transformers

SMALL = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_attention_heads": 4,
    "num_hidden_layers": 3,
    "conv_dim": [16, 16, 16, 16, 16, 16, 24],
    "num_conv_pos_embedding_groups": 4,
    "codevector_dim": 8,
    "proj_codevector_dim": 8,
}
LARGE = {"feat_extract_norm": "layer", "do_stable_layer_norm": True, "conv_bias": True}
OLD_NAMES = {
    "parametrizations.weight.original0": "weight_g",
    "parametrizations.weight.original1": "weight_v",
}


def small(folder, kind, dtype=torch.float32, normalize=True, **settings):
    model = getattr(transformers, kind)(transformers.Wav2Vec2Config(**SMALL, **settings))
    # New norms and biases are all 1 or 0, which would hide a mix-up between them.
    with torch.no_grad():
        for values in model.parameters():
            values += 0.1 * torch.randn_like(values)
    model.to(dtype).save_pretrained(folder)
    transformers.Wav2Vec2FeatureExtractor(do_normalize=normalize).save_pretrained(folder)
    return Path(folder)


def rename(folder, names):
    tensors = safetensors.torch.load((folder / "model.safetensors").read_bytes())
    for old, new in names.items():
        tensors = {name.replace(old, new): values for name, values in tensors.items()}
    safetensors.torch.save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    return folder


def inside_a_processor(folder):
    own = folder / "preprocessor_config.json"
    nested = {"feature_extractor": json.loads(own.read_text())}
    (folder / "processor_config.json").write_text(json.dumps(nested))
    own.unlink()
    return folder


def cases(source, layers, waves):
    model = transformers.Wav2Vec2Model.from_pretrained(source, dtype=torch.float32).eval()
    extractor = transformers.Wav2Vec2FeatureExtractor.from_pretrained(source)
    inputs = extractor(list(waves), sampling_rate=16_000, return_tensors="pt").input_values
    with torch.no_grad():
        states = model(inputs, output_hidden_states=True).hidden_states
    folder = Path(transformers.utils.cached_file(source, "config.json")).parent
    for layer in layers:
        path = f"{Path(source).name}-{layer}.f32"
        states[layer].numpy().tofile(path)
        yield [str(folder.absolute()), layer, path]


subprocess.run(["espeak-ng", "-w", "said.wav", "The river is north of the garden."], check=True)
waves = soxr.resample(*soundfile.read("said.wav", dtype="float32"), 16_000)[:16_000].reshape(2, -1)
waves[1] = 0.2 * waves[1] + 0.01
waves.tofile("waves.f32")

torch.manual_seed(0)
new_names = {new: old for old, new in OLD_NAMES.items()}
folders = [
    rename(small("xlsr", "Wav2Vec2ForPreTraining", **LARGE), OLD_NAMES),
    rename(small("bare", "Wav2Vec2Model", layer_norm_eps=0.01, **LARGE), new_names),
    inside_a_processor(small("half", "Wav2Vec2ForCTC", torch.float16, False, **LARGE)),
    small("odd", "Wav2Vec2Model", torch.bfloat16, False, num_conv_pos_embeddings=7),
]
listed = [case for folder in folders for case in cases(str(folder), range(4), waves)]
print(json.dumps([*listed, *cases("facebook/wav2vec2-base-960h", [1, 12], waves)]))
