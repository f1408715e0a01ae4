"""Writing a trained model's folder: on the operator's machine, or on an annotator's from what the server sent."""

from collections.abc import Mapping
from pathlib import Path

from flead_common.errors import UserError
from flead_common.files import new_folder
from flead_common.learning.network import Base, Network
from flead_common.study.exported import store_numbers, write_card
from flead_common.study.kit import Terms
from flead_common.study.labels import off_scale, positions
from flead_common.study.trained import Finish, unpack
from flead_common.weights import Float32s


def write_model(base: Base, weights: Mapping[str, Float32s], finish: Finish, folder: Path) -> float:
    """Write an export, and return the temperature that its logits are divided by.

    Args:
        base: The pretrained model.
        weights: The trained weights.
        finish: How they were trained, and the calibration to apply.
        folder: An empty folder.
    """
    network = Network(base, finish.training_config)
    if network.layout != {name: values.shape for name, values in weights.items()}:
        raise UserError("The checkpoint does not fit the model. Install the transformers and peft that trained it.")
    network.load(weights)
    temperature = network.save_merged(folder, finish.temperature)
    if finish.preferences:
        store_numbers(folder, "preferences", finish.preferences)
    if finish.training_config.ordered and not off_scale(base.labels):
        store_numbers(folder, "scale", positions(base.labels))
    return temperature


def unpack_model(data: bytes, terms: Terms, pretrained: Path, out: Path) -> None:
    """Write the new folder `out` as `flead export` would, from the server's `data` and the `pretrained` model."""
    weights, finish, card = unpack(data, len(terms.labels))
    with new_folder(out) as folder:
        write_model(Base(terms.task, pretrained, terms.model.fingerprint, terms.labels), weights, finish, folder)
        write_card(folder, card)
