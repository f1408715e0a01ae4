"""A peer's whole study: each annotator's epoch under transformers' Trainer, and the mean of their weights. It resumes.

python -m benchmarks.speed.peer_study full|peft
"""

import sys
import time
from pathlib import Path

import numpy as np
import torch
import transformers

from benchmarks.public_sets import RUNS
from benchmarks.speed.peers import BATCH, new_model, train
from benchmarks.speed.sentimp import ROUNDS, first_fold
from flead_common.learning.speedups.precision import has_bfloat16
from flead_common.tables.sheets import write_csv
from flead_lab.evaluation.scoring import Score, score
from flead_lab.methods.pooled_training import at_best_of
from flead_lab.methods.trial import Trial

RATES = {"full": 5e-5, "peft": 5e-4}
IS_BFLOAT16 = has_bfloat16(torch.device("cpu"))


def saved(kind: str) -> Path:
    return RUNS / f"peer-{kind}.pt"


@torch.no_grad()
def _probabilities(model, tokenizer, items) -> torch.Tensor:
    batches = (items[start : start + BATCH] for start in range(0, len(items), BATCH))
    inputs = (tokenizer([text for (text,) in batch], padding=True, return_tensors="pt") for batch in batches)
    with torch.autocast("cpu", enabled=IS_BFLOAT16):
        return torch.cat([model.eval()(**each).logits.double().softmax(-1) for each in inputs])


def _rounds(kind: str, trial: Trial) -> dict:
    """The seconds of training, and the held-out and test items' probabilities after each round."""
    torch.manual_seed(0)
    tokenizer, model = new_model(kind)
    trained = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
    state = {"weights": {name: weight.detach().clone() for name, weight in trained.items()}, "seconds": 0, "said": []}
    state, corpus = torch.load(saved(kind)) if saved(kind).exists() else state, trial.training
    files = [corpus.votes[corpus.votes[:, 1] == who].tolist() for who in range(len(corpus.annotators))]
    for number in range(len(state["said"]), ROUNDS):
        mean = dict.fromkeys(trained, 0)
        for who, votes in enumerate(files):
            model.load_state_dict(state["weights"], strict=False)
            rows = [{**tokenizer(*corpus.texts[item]), "label": label} for item, _, label in votes]
            start, seed = time.process_time(), number * len(files) + who
            train(model, tokenizer, rows, learning_rate=RATES[kind], bf16=IS_BFLOAT16, seed=seed)
            state["seconds"] += time.process_time() - start
            mean = {name: mean[name] + weight.detach() / len(files) for name, weight in trained.items()}
        model.load_state_dict(mean, strict=False)
        state["weights"] = mean
        state["said"].append(_probabilities(model, tokenizer, [*trial.held_out.texts, *trial.test]))
        RUNS.mkdir(parents=True, exist_ok=True)
        torch.save(state, draft := saved(kind).with_suffix(".draft"))
        draft.replace(saved(kind))
        print(f"{kind}: round {number + 1} of {ROUNDS}, after {state['seconds']:.0f} s", file=sys.stderr)
    return state


def peer_study(kind: str) -> tuple[float, Score]:
    torch.set_num_threads(1)
    transformers.logging.set_verbosity_error()
    pooled, trial = first_fold()
    state, file = _rounds(kind, trial), saved(kind).with_suffix(".csv")
    fitted = at_best_of(trial, *np.split(torch.stack(state["said"]).numpy(), [len(trial.held_out.texts)], axis=1))
    rows = [(*texts, *map(str, row)) for texts, row in zip(trial.test, fitted.probabilities.tolist(), strict=True)]
    write_csv(file, ["text", *(f"p_{label}" for label in pooled.labels)], rows)
    return state["seconds"], score(file, pooled)


if __name__ == "__main__":
    seconds, quality = peer_study(sys.argv[1])
    print(f"{seconds:.0f} s, macro-F1 {quality.macro_f1:.3f}, cross-entropy {quality.cross_entropy:.3f}")
