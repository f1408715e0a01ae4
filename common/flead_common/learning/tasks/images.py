"""The task of labelling an image, on a backbone from `transformers` or timm."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from flead_common.errors import UserError
from flead_common.items.annotations import Picture, Texts
from flead_common.items.image_files import pixels, require_pillow
from flead_common.learning.pretrained import LOCAL, head_for, load_stock, opening
from flead_common.learning.tasks.task import Task, Tokens
from flead_common.learning.tasks.timm_backbone import TimmClassifier
from flead_common.study.exported import MARK, is_timm, mark, read_config
from flead_common.study.training_config import TrainingConfig

if TYPE_CHECKING:
    from PIL.Image import Image

_TOKENS_AN_IMAGE = 128
"""Makes a pass on a CPU eight images, which a laptop's memory holds under full tuning."""


def _processor(folder: Path) -> Any:
    from transformers.models.auto.image_processing_auto import AutoImageProcessor

    # Pillow even where torchvision is installed: the two resize differently, and all annotators should see alike.
    return AutoImageProcessor.from_pretrained(folder, backend="pil", **LOCAL)


class Images(Task):
    name = "images"

    def __init__(self, folder: Path, labels: Sequence[str] | None, training_config: TrainingConfig) -> None:
        require_pillow()
        config, self._processor = read_config(folder), None
        with opening(folder, "an image classifier"):
            if is_timm(config):
                self.model = TimmClassifier(folder, config, labels).eval()
                self.new_weights = self.model.new_weights
            else:
                self.model, self.new_weights = load_stock("AutoModelForImageClassification", folder, head_for(labels))
                self._processor = _processor(folder)
            shapes = {self._values(_image(tokens)).shape for tokens in self.probe()}
        if len(shapes) > 1:
            raise UserError(f"model: {folder} does not bring all images to one size. Use another.")

    def _values(self, image: "Image") -> Tensor:
        if self._processor is None:
            values: Tensor = self.model.transform(image)
        else:
            values = self._processor(image, return_tensors="pt")["pixel_values"][0]
        return values

    def encode(self, texts: Texts, max_length: int | None = None) -> Tokens:
        """The pixels are read only when a pass needs them, which under a cache is once."""
        return {"picture": Picture(*texts)}

    def probe(self) -> list[Tokens]:
        return [{"size": (40, 60), "colour": "navy"}, {"size": (90, 50), "colour": "orange"}]

    def length(self, tokens: Tokens) -> int:
        return _TOKENS_AN_IMAGE

    def collate(self, items: Sequence[Tokens]) -> dict[str, Tensor]:
        return {"pixel_values": torch.stack([self._values(_image(item)) for item in items]).to(self.model.device)}

    def save(self, folder: Path) -> None:
        setattr(self.model.config, MARK, mark(self.name, labels=self.labels))
        self.model.save_pretrained(folder)
        if self._processor is not None:
            self._processor.save_pretrained(folder)


def _image(tokens: Tokens) -> "Image":
    from PIL import Image

    return pixels(tokens["picture"]) if "picture" in tokens else Image.new("RGB", tokens["size"], tokens["colour"])
