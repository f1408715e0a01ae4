"""`flead check --connect`: all that a first round needs, tried one thing at a time. Nothing of the labels is sent."""

import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import psutil

from flead_client.training.model_cache import Machine, ModelCache
from flead_client.transport.link import ShutOut, Unanswered, hello, short_link
from flead_client.transport.probe import Diagnosis, probe
from flead_common.errors import FleadError, UserError
from flead_common.protocol.frames import Welcome
from flead_common.study.addresses import Address
from flead_common.study.kit import Kit, Terms
from flead_common.study.model_pin import fetch_model
from flead_common.study.schema import spell_duration
from flead_common.study.tasks import TASKS
from flead_common.study.training_config import TrainingConfig

_HARMLESS_DRIFT = 3600.0
_WELCOME_WITHIN = 60.0
_BASE_MEMORY = 0.8e9
"""What torch and a training step take, beside the model."""


def _admission(kit: Kit, address: Address) -> Iterator[Diagnosis]:
    """The server welcomes a valid kit before it asks for consent, so this agrees to nothing."""
    try:
        with short_link(kit, address, hello(kit), _WELCOME_WITHIN) as link:
            welcome = next(frame for frame in link.frames() if isinstance(frame, Welcome))
    except (Unanswered, ShutOut) as error:
        yield Diagnosis("kit", False, str(error))
        return
    yield Diagnosis("kit", True, "The server accepts your kit.")
    drift = abs(welcome.clock - time.time())
    if drift <= _HARMLESS_DRIFT:
        yield Diagnosis("clock", True, "This computer's clock is close enough to the server's.")
    else:
        text = f"This computer's clock is {spell_duration(min(1e10, drift))} from the server's. Set its date and time."
        yield Diagnosis("clock", False, text)


def _training_step(terms: Terms, folder: Path) -> Diagnosis:
    """On made-up inputs, with the task's usual tuning. A kit does not say which one the study uses."""
    training_config = TrainingConfig(tuning=str(TASKS[terms.task].defaults.get("tuning", TrainingConfig.tuning)))
    try:
        with closing(ModelCache(terms, Machine(folder))) as models:
            network = models.network(training_config)

            import torch

            network.model(**network.task.collate(network.task.probe())).logits.sum().backward()
            torch.optim.AdamW(network.trained.values()).step()
    except UserError as error:
        return Diagnosis("train", False, str(error))
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
        return Diagnosis("train", False, f"A training step fails ({cause}). Send this line to the operator.")
    place = "processor" if network.model.device.type == "cpu" else "graphics card"
    return Diagnosis("train", True, f"A training step works, on this computer's {place}.")


def _machine(kit: Kit, model_folder: Path | None) -> Iterator[Diagnosis]:
    pin, folder, size = kit.terms.model, None, 0
    try:
        folder = fetch_model(pin, model_folder)
    except FleadError as error:
        yield Diagnosis("model", False, str(error))
    else:
        size = pin.size_in(folder)
        yield Diagnosis("model", True, f"{pin.title} is on this computer ({size / 1e6:.0f} MB), and matches the kit.")
    free, needed = psutil.virtual_memory().available, _BASE_MEMORY + 1.5 * size
    text = f"{free / 1e9:.1f} GB is free, and the default training needs about {needed / 1e9:.1f} GB."
    yield Diagnosis("memory", free >= needed, text if free >= needed else f"{text} Close other programs.")
    if folder and free >= needed:
        yield _training_step(kit.terms, folder)


def checkup(kit: Kit, address: Address, model_folder: Path | None) -> Iterator[Diagnosis]:
    """Check the connection to `address` and, if the kit needs the model, this machine. Yields each finding in turn.

    `model_folder` is a local copy of the pretrained model. Without one, the model is downloaded.
    """
    for finding in probe(kit, address):
        yield finding
    if finding.ok:
        yield from _admission(kit, address)
    if kit.needs_model:
        yield from _machine(kit, model_folder)
