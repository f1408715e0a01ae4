"""The kinds of task, by the names that a study's `task` takes. Each names its model, layout and model card.

Their code is named and not imported, since the server and `flead check` must not load torch.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from flead_common.study.model_pin import MLP


class Usage(NamedTuple):
    """What a model card says of a task's model, and the code that uses it without FLEAD."""

    kind: str
    pipeline: str
    code: str
    library: str | None = "transformers"
    gives: str = "It gives a probability to each of these labels"

    @property
    def packages(self) -> str:
        """What `code` needs, as pip takes it."""
        if self.library is None:
            return "numpy safetensors"
        extra = {"timm": " pillow", "transformers": " torchvision pillow" * (self.pipeline == "image-classification")}
        return f"{self.library} torch{extra.get(self.library, '')}"


class Linear(NamedTuple):
    """What takes the place of a task's `model` and `usage` under the linear head."""

    model: str
    usage: Usage


@dataclass(frozen=True)
class TaskKind:
    model: str
    """Its subclass of `Task`, as `pkgutil.resolve_name` takes it."""
    layout: str
    """Likewise, the function that finds its items in a table."""
    usage: Usage
    defaults: Mapping[str, object] = field(default_factory=dict)
    """The settings that a study of it starts from."""
    linear: Linear | None = None
    takes_question: bool = False
    """Whether an entailment model can read the setting `question` beside each item."""
    cuts_long_texts: bool = False
    """Whether a text loses its end at `max_length`. A labelled span or word, by contrast, is always read."""


_TEXT = """
from transformers import pipeline

classify = pipeline("text-classification", model="path/to/this/folder", top_k=None, truncation=True)
print(classify("A text to label"))
"""
_POOLED = """
from sentence_transformers import SentenceTransformer

model = SentenceTransformer("path/to/this/folder")
# In the order of the labels above.
print(model.encode("A text to label", convert_to_tensor=True).softmax(-1).tolist())
"""
_SPAN = """
from transformers import pipeline

classify = pipeline("text-classification", model="path/to/this/folder", top_k=None, truncation=True)
# The text with marks around the span, and then the span again.
print(classify({"text": "We saw [[the film]] today", "text_pair": "the film"}))
"""
_TAGS = """
from transformers import pipeline

tag = pipeline("token-classification", model="path/to/this/folder", ignore_labels=[])
# Put a space between words. A word's tag is that of its first piece; the other pieces were not trained.
print(tag("We saw the film today"))
"""
_SCORES = """
from transformers import pipeline

score = pipeline("text-classification", model="path/to/this/folder", function_to_apply="none", truncation=True)
# The chance that the first is preferred is the sigmoid of its score minus the second's.
print(score(["A great film", "A plain film"]))
"""
_VECTOR = """
import numpy as np
from safetensors.numpy import load_file

weights = load_file("path/to/this/folder/model.safetensors")
vector = np.ones(weights["hidden.weight"].shape[1])
hidden = np.maximum(weights["hidden.weight"] @ vector + weights["hidden.bias"], 0)
logits = weights["output.weight"] @ hidden + weights["output.bias"]
# In the order of the labels above.
print(np.exp(logits - np.logaddexp.reduce(logits)).tolist())
"""
_PROJECTED = _VECTOR.replace("np.maximum(", "np.tanh(").replace(", 0)", ")")
_IMAGE = """
from transformers import pipeline

classify = pipeline("image-classification", model="path/to/this/folder")
print(classify("photo.png"))
"""
_TIMM = """
import timm
from PIL import Image

model = timm.create_model("local-dir:path/to/this/folder", pretrained=True).eval()
transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
# In the order of the labels above.
print(model(transform(Image.open("photo.png").convert("RGB"))[None]).softmax(-1)[0].tolist())
"""

DEFAULT_TASK = "text_classification"
MULTI_LABEL = "multi_label"
_EACH = "It gives each of these labels its own probability, and any number of them may apply"
TASKS: Mapping[str, TaskKind] = {
    DEFAULT_TASK: TaskKind(
        "flead_common.learning.tasks.text_classification:TextClassification",
        "flead_common.tables.mapping.columns:of_texts",
        Usage("A text classifier", "text-classification", _TEXT),
        linear=Linear(
            "flead_common.learning.linear.texts:LinearTexts",
            Usage("A text classifier", "text-classification", _POOLED, "sentence-transformers"),
        ),
        takes_question=True,
        cuts_long_texts=True,
    ),
    MULTI_LABEL: TaskKind(
        "flead_common.learning.tasks.multi_label:MultiLabel",
        "flead_common.tables.mapping.columns:of_texts",
        Usage("A multi-label text classifier", "text-classification", _TEXT, gives=_EACH),
        linear=Linear(
            "flead_common.learning.linear.texts:LinearMultiLabel",
            Usage(
                "A multi-label text classifier",
                "text-classification",
                _POOLED.replace("softmax(-1)", "sigmoid()"),
                "sentence-transformers",
                _EACH,
            ),
        ),
        takes_question=True,
        cuts_long_texts=True,
    ),
    "span_classification": TaskKind(
        "flead_common.learning.tasks.span_classification:SpanClassification",
        "flead_common.tables.inputs.spans:layout",
        Usage("A classifier of spans in their context", "text-classification", _SPAN),
    ),
    "token_tagging": TaskKind(
        "flead_common.learning.tasks.token_tagging:TokenTagging",
        "flead_common.tables.inputs.words:layout",
        Usage("A word tagger", "token-classification", _TAGS, gives="It gives each word one of these tags"),
    ),
    "preference": TaskKind(
        "flead_common.learning.tasks.preference:Preference",
        "flead_common.tables.inputs.choices:layout",
        Usage(
            "A preference model",
            "text-classification",
            _SCORES,
            gives="It scores a text, higher where annotators prefer it. They chose between two texts with these labels",
        ),
        {"labels": ("first", "second")},
        cuts_long_texts=True,
    ),
    "features": TaskKind(
        "flead_common.learning.tasks.features:Features",
        "flead_common.tables.inputs.vectors:layout",
        Usage("A classifier of vectors", "tabular-classification", _VECTOR, library=None),
        {"model": MLP, "tuning": "full"},
        Linear(
            "flead_common.learning.linear.vectors:LinearVectors",
            Usage("A classifier of vectors", "tabular-classification", _PROJECTED, library=None),
        ),
    ),
    "images": TaskKind(
        "flead_common.learning.tasks.images:Images",
        "flead_common.tables.inputs.pictures:layout",
        Usage("An image classifier", "image-classification", _IMAGE),
        {"model": "microsoft/resnet-50", "tuning": "head"},
    ),
}
TIMM = TASKS["images"].usage._replace(code=_TIMM, library="timm")


def variant(task: str, *, is_linear: bool) -> TaskKind | Linear:
    return (is_linear and TASKS[task].linear) or TASKS[task]
