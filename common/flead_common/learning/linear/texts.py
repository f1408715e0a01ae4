"""Texts and pairs under the linear head. An export is laid out as `sentence-transformers` saves a model."""

import json
from collections import OrderedDict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from flead_common.learning.linear.head import LinearHead, reference_items
from flead_common.learning.tasks.multi_label import MultiLabel
from flead_common.learning.tasks.task import TOKENS_IN_A_PASS, Output, load_stock, passes
from flead_common.learning.tasks.text_classification import TextClassification
from flead_common.learning.tuning import encoder_layers
from flead_common.study.exported import MARK, linear_mark, write_config
from flead_common.study.training_config import TrainingConfig

_FRACTION_OF_LAYERS = 5 / 6
"""The top layers are specialised in the pretraining task, and transfer less well."""
_POOLING = "1_Pooling"
_DENSE = {"hidden": ("2_Dense", nn.Tanh), "output": ("3_Dense", nn.Identity)}


class MeanPooled(nn.Module):
    """A `head` on the mean of an `encoder`'s output over the tokens."""

    def __init__(self, encoder: Any, head: nn.Module) -> None:
        super().__init__()
        self.base_model, self.config, self.head = encoder, encoder.config, head

    @property
    def device(self) -> torch.device:
        return torch.device(self.base_model.device)

    def pooled(self, inputs: dict[str, Tensor]) -> Tensor:
        tokens: Tensor = self.base_model(**inputs).last_hidden_state
        mask = inputs["attention_mask"][..., None]
        return (tokens * mask).sum(1) / mask.sum(1)

    def forward(self, **inputs: Tensor) -> Output:
        return Output(self.head(self.pooled(inputs)))


def _keep_layers(model: MeanPooled, wanted: int | None) -> None:
    if stack := encoder_layers(model):
        del stack[wanted or max(1, round(_FRACTION_OF_LAYERS * len(stack))) :]
        if kinds := getattr(model.config, "layer_types", None):
            model.config.layer_types = kinds[: len(stack)]
        model.config.num_hidden_layers = len(stack)


def _to_float32(encoder: Any) -> None:
    """Convert all but the token embeddings. They are most of the model, and stay memory-mapped: few are ever read."""
    table = encoder.get_input_embeddings()
    stored, table.weight = table.weight, None
    encoder.float()
    table.weight = stored
    table.register_forward_hook(lambda _, __, rows: rows.float())


def _exported_head(folder: Path) -> nn.Module:
    parts = OrderedDict[str, nn.Module]()
    for name, (place, activation) in _DENSE.items():
        weights = load_file(folder / place / "model.safetensors")
        parts[name], parts[f"after_{name}"] = nn.Linear(*weights["linear.weight"].T.shape), activation()
        parts[name].load_state_dict({key.removeprefix("linear."): value for key, value in weights.items()})
    return nn.Sequential(parts)


class LinearTexts(TextClassification):
    def open_model(
        self, folder: Path, labels: Sequence[str] | None, training_config: TrainingConfig
    ) -> tuple[Any, set[str]]:
        # Only `full` trains the token embeddings.
        dtype = torch.float32 if training_config.tuning == "full" else "auto"
        encoder, lacking = load_stock("AutoModel", folder, self.head(labels), dtype)
        if getattr(encoder, "pooler", None) is not None:
            encoder.pooler = None
        if labels is None:
            model = MeanPooled(encoder, _exported_head(folder))
        else:
            model = MeanPooled(encoder, LinearHead(encoder.config.hidden_size, training_config.dimensions, len(labels)))
            _keep_layers(model, training_config.encoder_layers)
        _to_float32(encoder)
        return model.eval(), {f"base_model.{name}" for name in lacking} & set(model.state_dict())

    @torch.no_grad()
    def initialise(self, training_config: TrainingConfig) -> None:
        """Project on the principal components of the reference texts."""
        encoded = [
            self.encode(item, training_config.max_length)
            for item in reference_items(with_pairs=not training_config.question)
        ]
        groups = passes(range(len(encoded)), list(map(self.length, encoded)), TOKENS_IN_A_PASS["cpu"])
        vectors = [self.model.pooled(self.collate([encoded[at] for at in group])) for group in groups]
        self.model.head.set_principal_components(torch.cat(vectors))

    def save(self, folder: Path) -> None:
        setattr(self.model.config, MARK, linear_mark(self.name, labels=self.labels))
        self.model.base_model.float().save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)
        (folder / _POOLING).mkdir()
        size = self.model.config.hidden_size
        write_config(folder / _POOLING, {"word_embedding_dimension": size, "pooling_mode_mean_tokens": True})
        for name, weights in self.model.head.as_two_layers().items():
            place, activation = _DENSE[name]
            (folder / place).mkdir()
            save_file({f"linear.{key}": value for key, value in weights.items()}, folder / place / "model.safetensors")
            sizes = dict(zip(("out_features", "in_features"), weights["weight"].shape, strict=True))
            function = f"{activation.__module__}.{activation.__name__}"
            write_config(folder / place, {**sizes, "bias": True, "activation_function": function})
        kinds = {"": "Transformer", _POOLING: "Pooling", **{place: "Dense" for place, _ in _DENSE.values()}}
        modules = [
            {"idx": index, "name": str(index), "path": place, "type": f"sentence_transformers.models.{kind}"}
            for index, (place, kind) in enumerate(kinds.items())
        ]
        (folder / "modules.json").write_text(json.dumps(modules, indent=2))
        (folder / "sentence_bert_config.json").write_text(json.dumps({"max_seq_length": self.limit(None)}))


class LinearMultiLabel(LinearTexts, MultiLabel):
    """The linear head, with a sigmoid for each label."""
