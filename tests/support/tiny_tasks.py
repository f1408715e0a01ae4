"""For each kind of task, a tiny model and a label file that it can learn."""

import csv
import random

from tests.support.tiny import CUES, FILLER, LABELS

VECTOR_SIZE = 6
_COLOURS = {"good": (30, 200, 30), "bad": (200, 30, 30), "so-so": (30, 30, 200)}
BACKBONES = {
    "resnet": {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1], "layer_type": "basic"},
    "vit": {
        "hidden_size": 16,
        "num_hidden_layers": 3,
        "num_attention_heads": 2,
        "intermediate_size": 32,
        "image_size": 16,
        "patch_size": 8,
    },
}


def save_backbone(folder, architecture="resnet"):
    import json

    import torch
    import transformers

    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(architecture, **BACKBONES[architecture])
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    processor = {"image_processor_type": "ViTImageProcessor", "size": {"height": 16, "width": 16}}
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    return folder


def save_image(path, label="good", rng=None):
    from PIL import Image

    rng = rng or random.Random(path.name)
    colour = tuple(part + rng.randint(-30, 30) for part in _COLOURS[label])
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (rng.randint(10, 30), rng.randint(10, 30)), colour).save(path)
    return path


def _around(rng, *words):
    return [*rng.choices(FILLER, k=rng.randint(1, 3)), *words, *rng.choices(FILLER, k=rng.randint(1, 3))]


def _span(rng, label, _):
    """Another label's cue stands outside the marks."""
    return " ".join(_around(rng, f"[[{rng.choice(CUES[label])}]]", rng.choice(CUES[rng.choice(LABELS)]))), label


def _sentence(rng, label, _):
    """Only the cues are tagged."""
    words = _around(rng, rng.choice(CUES[label]), rng.choice(CUES[rng.choice(LABELS)]))
    return " ".join(words), " ".join(next((tag for tag in LABELS if word in CUES[tag]), "_") for word in words)


def _pair(rng, *_):
    order = rng.sample(["good", "bad"], 2)
    texts = (" ".join(_around(rng, *rng.choices(CUES[label], k=3))) for label in order)
    return *texts, "first" if order[0] == "good" else "second"


def _vector(rng, label, _):
    return *(round(rng.gauss(3 * (at == LABELS.index(label)), 0.7), 3) for at in range(VECTOR_SIZE)), label


def _image(rng, label, folder):
    return f"images/{save_image(folder / 'images' / f'{rng.getrandbits(40)}.png', label, rng).name}", label


_ROWS = {
    "span_classification": (["text", "label"], _span),
    "token_tagging": (["sentence", "tags"], _sentence),
    "preference": (["first", "second", "label"], _pair),
    "features": ([*(f"f{at}" for at in range(VECTOR_SIZE)), "label"], _vector),
    "images": (["image", "label"], _image),
}
NEW_TASKS = tuple(_ROWS)


def labels_of(task):
    return ("first", "second") if task == "preference" else LABELS


def write_task_file(path, task, count, seed=0):
    (header, row), rng = _ROWS[task], random.Random(seed)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *(row(rng, rng.choice(LABELS), path.parent) for _ in range(count))])
    return path
