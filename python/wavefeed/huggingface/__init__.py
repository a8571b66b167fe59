"""Hugging Face's Trainer and Accelerator, for feeds: `pip install 'wavefeed[huggingface]'`.

from wavefeed.huggingface import Collator, Seq2SeqTrainer

collate = Collator(processor, model.config, audio="mel")
train = data.feed(recipe="whisper", map=collate)
Seq2SeqTrainer(model, arguments, train_dataset=train).train()
"""

from wavefeed.huggingface._accelerator import Accelerator
from wavefeed.huggingface._collator import Collator
from wavefeed.huggingface._trainer import Seq2SeqTrainer, Trainer

__all__ = ["Accelerator", "Collator", "Seq2SeqTrainer", "Trainer"]
