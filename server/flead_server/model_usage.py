"""What a model card says of each task's model, and the code that uses it without FLEAD."""

from typing import NamedTuple


class Usage(NamedTuple):
    kind: str
    pipeline: str
    code: str
    library: str | None = "transformers"
    gives: str = "It gives a probability to each of these labels"


_TEXT = """
from transformers import pipeline

classify = pipeline("text-classification", model="path/to/this/folder", top_k=None, truncation=True)
print(classify("A text to label"))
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

USAGE = {
    "text_classification": Usage("A text classifier", "text-classification", _TEXT),
    "span_classification": Usage("A classifier of spans in their context", "text-classification", _SPAN),
    "token_tagging": Usage(
        "A word tagger", "token-classification", _TAGS, gives="It gives each word one of these tags"
    ),
    "preference": Usage(
        "A preference model",
        "text-classification",
        _SCORES,
        gives="It scores a text, higher where annotators prefer it. They chose between two texts with these labels",
    ),
    "features": Usage("A classifier of vectors", "tabular-classification", _VECTOR, library=None),
    "images": Usage("An image classifier", "image-classification", _IMAGE),
}
TIMM = USAGE["images"]._replace(code=_TIMM, library="timm")
