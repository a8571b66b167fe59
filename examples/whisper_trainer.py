"""Fine-tunes Whisper with Hugging Face's Trainer, and prints its word error rate.

wavefeed build train=train.jsonl valid=dev.jsonl speech.lance --recipe whisper
torchrun --nproc-per-node 2 examples/whisper_trainer.py speech.lance run

Run it again to resume from the newest checkpoint in the folder.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import torch
import torchaudio
import transformers

import wavefeed
from wavefeed.huggingface import Collator, Seq2SeqTrainer

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("dataset")
parser.add_argument("folder", type=Path)
parser.add_argument("--model", default="openai/whisper-tiny")
parser.add_argument("--language", default="en")
parser.add_argument("--batch-size", type=int, default=16)
parser.add_argument("--steps", type=int, default=1000)
options = parser.parse_args()

task = {"language": options.language, "task": "transcribe"}
processor = transformers.AutoProcessor.from_pretrained(options.model, **task)
model = transformers.WhisperForConditionalGeneration.from_pretrained(options.model)
model.generation_config.update(**task)

data = wavefeed.open(options.dataset)
collate = Collator(processor, model.config, audio="mel")
train = data.feed(recipe="whisper", split="train", batch_size=options.batch_size, map=collate)
valid = data.feed(recipe="whisper", split="valid", batch_size=options.batch_size, map=collate)


def words(tokens: Any) -> list[str]:
    text = processor.decode(tokens[tokens >= 0], skip_special_tokens=True)
    return list(processor.tokenizer.basic_normalize(text).split())


def word_error_rate(results: Any) -> dict[str, float]:
    heard, said = list(map(words, results.predictions)), list(map(words, results.label_ids))
    errors = sum(map(torchaudio.functional.edit_distance, heard, said))
    return {"wer": errors / sum(map(len, said)), "rows": len(said)}


arguments = transformers.Seq2SeqTrainingArguments(
    options.folder,
    max_steps=options.steps,
    learning_rate=2e-5,
    save_steps=100,
    predict_with_generate=True,
    use_cpu=not torch.cuda.is_available(),
)
trainer = Seq2SeqTrainer(
    model,
    arguments,
    train_dataset=train,
    eval_dataset=valid,
    processing_class=processor,
    compute_metrics=word_error_rate,
)
before = trainer.evaluate(metric_key_prefix="before")
trainer.train(resume_from_checkpoint=any(options.folder.glob("checkpoint-*")))
after = trainer.evaluate(metric_key_prefix="after")
if trainer.is_world_process_zero():
    print(json.dumps(before | after))
