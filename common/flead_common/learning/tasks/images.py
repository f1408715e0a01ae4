"""The task of labelling an image, on a backbone from `transformers` or timm."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from flead_common.errors import UserError
from flead_common.items.annotations import Picture, Texts
from flead_common.items.image_files import VISION_EXTRA, pixels, require_pillow
from flead_common.learning.tasks.task import LOCAL, Output, PlainClassifier, Task, Tokens, head_for, load_stock, opening
from flead_common.study.exported import MARK, is_timm, mark, read_config, write_config
from flead_common.study.training_config import TrainingConfig

if TYPE_CHECKING:
    from PIL.Image import Image

_TOKENS_AN_IMAGE = 128
"""Makes a pass on a CPU eight images, which a laptop's memory holds under full tuning."""
_TIMM_KEYS = ("architecture", "num_features", "global_pool")


def _timm() -> Any:
    try:
        import timm
        import timm.data
    except ModuleNotFoundError:
        raise UserError(f"model: this model needs timm, which is in the vision extra. {VISION_EXTRA}") from None
    except (ImportError, RuntimeError) as error:
        raise UserError(f"model: timm does not load ({error}). Install a torchvision that matches torch.") from None
    return timm


def _without(module: nn.Module, left_out: set[nn.Parameter]) -> Iterator[nn.Module]:
    """The largest parts of `module` that have none of the weights `left_out`."""
    if left_out.isdisjoint(module.parameters()):
        yield module
        return
    yield nn.ParameterList(weight for weight in module.parameters(recurse=False) if weight not in left_out)
    for child in module.children():
        yield from _without(child, left_out)


class TimmClassifier(PlainClassifier):
    """The timm checkpoint in `folder`, with a new head if there are `labels`."""

    def __init__(self, folder: Path, config: dict[str, Any], labels: Sequence[str] | None) -> None:
        timm, names = _timm(), list(labels or config["label_names"])
        super().__init__(names)
        self._stored = config
        self._arguments = {
            key: value for key, value in (config.get("model_args") or {}).items() if key != "num_classes"
        }
        fixed = {"num_classes": len(names), "pretrained": False, "pretrained_cfg": dict(config["pretrained_cfg"])}
        # Unlike create_model, an entry point takes no name or argument that would load a file from elsewhere.
        self.net: Any = timm.models.model_entrypoint(config["architecture"])(**self._arguments | fixed)
        own = self.net.state_dict()
        stored = load_file(folder / "model.safetensors")
        fitting = {name: value for name, value in stored.items() if name in own and value.shape == own[name].shape}
        self.new_weights = {f"net.{name}" for name in self.net.load_state_dict(fitting, strict=False).missing_keys}
        data = timm.data.resolve_data_config(pretrained_cfg=config["pretrained_cfg"])
        self.transform = timm.data.create_transform(**data)

    @property
    def base_model(self) -> nn.Module:
        found = self.net.get_classifier()
        heads = nn.ModuleList(found if isinstance(found, tuple) else [found])
        return nn.ModuleList(_without(self.net, set(heads.parameters())))

    def forward(self, pixel_values: Tensor) -> Output:
        return Output(self.net(pixel_values))

    def save_pretrained(self, folder: Path) -> None:
        """As timm itself saves a model for the Hub. `transformers` opens that too."""
        names = list(self.config.id2label.values())
        classes = {"num_classes": len(names), "label_names": names, "model_args": self._arguments}
        given = {key: self._stored[key] for key in _TIMM_KEYS if key in self._stored}
        dropped = ("url", "file", "hf_hub_id", "label_names", "label_descriptions")
        details = {key: value for key, value in self._stored["pretrained_cfg"].items() if key not in dropped}
        details["num_classes"] = len(names)
        write_config(folder, {**given, **classes, "pretrained_cfg": details, MARK: getattr(self.config, MARK)})
        weights = {name: value.contiguous() for name, value in self.net.state_dict().items()}
        save_file(weights, folder / "model.safetensors", metadata={"format": "pt"})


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
