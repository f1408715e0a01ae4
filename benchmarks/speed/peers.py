"""One annotator's epoch under transformers' Trainer. Prints its CPU seconds for each item, and its peak memory.

python -m benchmarks.speed.peers full|peft LABEL_FILE ITEMS
"""

import json
import resource
import sys
import tempfile
import time
from pathlib import Path

import torch
import transformers
from peft import LoraConfig, get_peft_model

from flead_common.study.settings import Settings
from flead_common.tables import ReadOptions, read_pooled

BATCH = 16
TITLES = {"full": "Full fine-tuning", "peft": "peft LoRA on all layers"}


class _Clock(transformers.TrainerCallback):
    """The first step also allocates the optimiser's state, so the clock starts after it."""

    def on_step_end(self, args, state, control, **_):
        self.now = time.process_time()
        self.start = getattr(self, "start", self.now)


def new_model(kind: str) -> tuple:
    """The tokenizer, and the model."""
    model = transformers.AutoModelForSequenceClassification.from_pretrained(Settings.model, num_labels=3)
    if kind == "peft":
        model = get_peft_model(model, LoraConfig(task_type="SEQ_CLS", r=8))
    return transformers.AutoTokenizer.from_pretrained(Settings.model), model


def train(model, tokenizer, rows: list[dict], callbacks: list | None = None, **options) -> None:
    with tempfile.TemporaryDirectory() as folder:
        arguments = transformers.TrainingArguments(
            folder, num_train_epochs=1, per_device_train_batch_size=BATCH, save_strategy="no", use_cpu=True, **options
        )
        collate = transformers.DataCollatorWithPadding(tokenizer)
        transformers.Trainer(model, arguments, collate, rows, callbacks=callbacks).train()


def epoch(kind: str, file: Path, count: int) -> dict[str, float]:
    pooled = read_pooled(file, None, ReadOptions())
    examples = pooled.examples(next(iter(pooled.annotations)))[: count + BATCH]
    (tokenizer, model), clock = new_model(kind), _Clock()
    rows = [{**tokenizer(*each.texts), "label": pooled.labels.index(each.label)} for each in examples]
    train(model, tokenizer, rows, [clock])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return {"seconds_an_item": (clock.now - clock.start) / (len(rows) - BATCH), "peak_gb": peak}


if __name__ == "__main__":
    torch.set_num_threads(1)
    print(json.dumps(epoch(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))))
