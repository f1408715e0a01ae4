"""Which weights each tuning trains. They are found by watching a forward pass, so no architecture is named here."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from flead_common.study.training_config import TrainingConfig

Batch = Mapping[str, Tensor]
"""A model's keyword arguments."""


class Call(NamedTuple):
    """One call of a module, with its positional arguments."""

    module: nn.Module
    args: tuple[Any, ...]
    output: Any


def trace(model: nn.Module, batch: Batch, modules: Iterable[nn.Module]) -> tuple[Tensor, list[Call]]:
    """Run `model` on `batch`. Returns its logits, and each call of one of `modules`, in the order that they ended."""
    calls: list[Call] = []
    with ExitStack() as hooks:
        for module in modules:
            hooks.enter_context(module.register_forward_hook(lambda *call: calls.append(Call(*call))))
        return model(**batch).logits, calls


class _Reached(Exception):
    """Ends a forward pass early."""


def run_until(model: nn.Module, batch: Batch, stops: Iterable[nn.Module]) -> tuple[nn.Module, Tensor]:
    """Run `model` on `batch` until it reaches one of `stops`. Returns that module and its input."""
    reached: list[tuple[nn.Module, Tensor]] = []

    def stop(module: nn.Module, args: tuple[Any, ...]) -> None:
        reached.append((module, args[0]))
        raise _Reached

    with ExitStack() as hooks, torch.no_grad(), suppress(_Reached):
        for module in stops:
            hooks.enter_context(module.register_forward_pre_hook(stop))
        model(**batch)
    return reached[0]


def encoder_layers(model: Any) -> nn.ModuleList:
    """The encoder's own list of layers, bottom first. Empty for a model such as ALBERT, which repeats one layer."""
    depth = getattr(model.config, "num_hidden_layers", None)
    stacks = (part for part in model.base_model.modules() if isinstance(part, nn.ModuleList) and len(part) == depth)
    return next(stacks, nn.ModuleList())


def dense_layers(modules: Iterable[nn.Module]) -> Iterator[nn.Module]:
    """The linear layers within `modules`. One that has an adapter is given as the peft layer that wraps both."""
    for module in modules:
        if isinstance(getattr(module, "base_layer", module), nn.Linear):
            yield module
        else:
            yield from dense_layers(module.children())


def head_weights(model: Any) -> list[nn.Parameter]:
    """Everything above the encoder, and the pooler that some architectures keep inside it."""
    encoder = set(model.base_model.parameters())
    pooler = getattr(model.base_model, "pooler", None)
    if isinstance(pooler, nn.Module):
        encoder -= set(pooler.parameters())
    return [weight for weight in model.parameters() if weight not in encoder]


def apply_tuning(model: Any, training_config: TrainingConfig, new_weights: Collection[str]) -> None:
    """Leave `requires_grad` set on exactly the weights that are trained and shared.

    Args:
        model: It gets its adapters here, under `lora`.
        training_config: The tuning, and the adapters' rank and number.
        new_weights: The names of the weights that the checkpoint lacked, which train under any tuning.
    """
    if training_config.tuning == "full":
        model.requires_grad_(True)
        return
    trained = {*head_weights(model), *(weight for name, weight in model.named_parameters() if name in new_weights)}
    if training_config.tuning == "lora":
        _add_adapters(model, training_config, trained)
    for name, weight in model.named_parameters():
        weight.requires_grad_(weight in trained or ".lora_" in name)


def _add_adapters(model: Any, training_config: TrainingConfig, trained: set[nn.Parameter]) -> None:
    """Put LoRA on each linear layer of the top encoder layers, except for those that are `trained` whole."""
    from peft import LoraConfig, inject_adapter_in_model

    layers = encoder_layers(model)
    top = layers[-(training_config.lora_layers or max(1, round(len(layers) / 3))) :] or [model.base_model]
    linear = set(dense_layers(top))
    targets = [name for name, part in model.named_modules() if part in linear and part.weight not in trained]
    if not targets:
        # A convolutional network has no stack of like layers, so its convolutions stand for them.
        found = [name for name, part in model.named_modules() if isinstance(part, nn.Conv2d) and part.groups == 1]
        targets = found[-(training_config.lora_layers or max(1, round(len(found) / 3))) :]
    if targets:
        config = LoraConfig(
            r=training_config.lora_rank, lora_alpha=2 * training_config.lora_rank, target_modules=targets
        )
        inject_adapter_in_model(config, model)


def merge_adapters(model: Any) -> None:
    """Fold the adapters into the layers that they wrap, leaving the stock architecture."""
    if not hasattr(model, "peft_config"):
        return
    from peft.tuners.lora import LoraLayer

    for name, part in list(model.named_modules()):
        if isinstance(part, LoraLayer):
            part.merge()
            model.set_submodule(name, part.get_base_layer())
    del model.peft_config
