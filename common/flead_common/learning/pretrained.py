"""Opening a checkpoint from its folder alone: no download and none of its code. A pickle may hold only tensors."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import torch

from flead_common.errors import UserError

LOCAL: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}


class Output(NamedTuple):
    """What a model that is not from `transformers` answers with, so that it is used alike."""

    logits: torch.Tensor


@contextmanager
def opening(folder: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        # transformers, tokenizers and safetensors each raise their own kinds, a bare Exception among them.
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0]
        raise UserError(f"model: {folder} does not open as {kind} ({cause}). Use another.") from None


def head_for(labels: Sequence[str] | None, problem: str = "single_label_classification") -> dict[str, Any]:
    """Without labels, a model keeps the head that it has."""
    if labels is None:
        return {}
    return {
        "id2label": dict(enumerate(labels)),
        "label2id": {label: index for index, label in enumerate(labels)},
        "problem_type": problem,
        "ignore_mismatched_sizes": True,
    }


def load_stock(
    auto_class: str, folder: Path, head: dict[str, Any], kind: torch.dtype | str = torch.float32
) -> tuple[Any, set[str]]:
    """A `transformers` model in evaluation mode, and the names of the weights that the checkpoint lacked."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model, report = getattr(transformers, auto_class).from_pretrained(
        folder, dtype=kind, weights_only=True, output_loading_info=True, **LOCAL, **head
    )
    return model.eval(), {*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])}
