"""A timm checkpoint, with the few attributes of a `transformers` model that training relies on."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from flead_common.errors import UserError
from flead_common.items.image_files import VISION_EXTRA
from flead_common.learning.pretrained import Output
from flead_common.study.exported import MARK, write_config

_KEPT = ("architecture", "num_features", "global_pool")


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


class TimmClassifier(nn.Module):
    def __init__(self, folder: Path, config: dict[str, Any], labels: Sequence[str] | None) -> None:
        super().__init__()
        timm, self._stored = _timm(), config
        names = list(labels or config["label_names"])
        self.config = SimpleNamespace(id2label=dict(enumerate(names)))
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

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def forward(self, pixel_values: Tensor) -> Output:
        return Output(self.net(pixel_values))

    def save_pretrained(self, folder: Path) -> None:
        """As timm itself saves a model for the Hub. `transformers` opens that too."""
        names = list(self.config.id2label.values())
        classes = {"num_classes": len(names), "label_names": names, "model_args": self._arguments}
        given = {key: self._stored[key] for key in _KEPT if key in self._stored}
        dropped = ("url", "file", "hf_hub_id", "label_names", "label_descriptions")
        details = {key: value for key, value in self._stored["pretrained_cfg"].items() if key not in dropped}
        details["num_classes"] = len(names)
        write_config(folder, {**given, **classes, "pretrained_cfg": details, MARK: getattr(self.config, MARK)})
        weights = {name: value.contiguous() for name, value in self.net.state_dict().items()}
        save_file(weights, folder / "model.safetensors", metadata={"format": "pt"})
