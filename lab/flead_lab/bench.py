"""The one network at which every simulated annotator and every baseline takes its turn."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from platformdirs import user_cache_path

from flead_client.workbench import Machine, Workbench
from flead_common.errors import UserError
from flead_common.kit import Terms
from flead_common.model_pin import ModelPin, fetch_model, pin_model
from flead_common.settings import Settings
from flead_common.weights import Floats

if TYPE_CHECKING:
    from flead_common.learning.network import Network

_NEARLY_FULL = 0.9


@dataclass(frozen=True, kw_only=True)
class Hardware:
    """Results are the same, bit for bit, for the same kind of device and the same number of threads."""

    device: str = "auto"
    threads: int | None = None
    """None: half of the cores."""
    cache: Path | None = None
    """A folder for the activation cache. None: `FLEAD_CACHE_DIR`, or else the user's cache folder."""

    @property
    def cache_file(self) -> Path:
        folder = self.cache or Path(os.environ.get("FLEAD_CACHE_DIR") or user_cache_path("flead", appauthor=False))
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder / "activations.sqlite"


@dataclass(frozen=True)
class Loaded:
    workbench: Workbench
    network: "Network"
    start: Mapping[str, Floats]
    """The weights of round 0."""


@dataclass
class Bench:
    hardware: Hardware = field(default_factory=Hardware)
    pins: dict[tuple[str, str | None], ModelPin] = field(default_factory=dict)
    _loaded: tuple[object, Loaded] | None = None

    @cached_property
    def _cache_file(self) -> Path:
        """A cache that earlier work has nearly filled would take nothing new, so it starts afresh."""
        from flead_common.learning.activation_cache import DEFAULT_LIMIT

        with suppress(OSError):
            if (path := self.hardware.cache_file).stat().st_size > _NEARLY_FULL * DEFAULT_LIMIT:
                path.unlink()
        return self.hardware.cache_file

    def pin(self, settings: Settings) -> ModelPin:
        if (asked := (settings.model, settings.model_revision)) not in self.pins:
            self.pins[asked] = pin_model(*asked, Path())
        return self.pins[asked]

    def terms(self, settings: Settings) -> Terms:
        """Always plain: a secure sum is the same mean, and within one process there is nobody to hide it from."""
        return Terms("lab", settings.task, settings.labels, {}, (), self.pin(settings), "plain", settings.label_epsilon)

    def load(self, settings: Settings) -> Loaded:
        """It takes the place of the last one, unless that one will do."""
        from flead_common.learning.devices import choose_device

        pin, hardware = self.pin(settings), self.hardware
        tuning = (settings.tuning, settings.lora_rank, settings.lora_layers, settings.max_length)
        key = (pin.fingerprint, settings.task, settings.labels, settings.seed, tuning)
        if self._loaded is None or self._loaded[0] != key:
            self.close()
            choose_device(hardware.device)
            machine = Machine(fetch_model(pin), hardware.device, hardware.threads, self._cache_file)
            workbench = Workbench(self.terms(settings), machine)
            try:
                network = workbench.network(settings)
            except RuntimeError as error:
                raise UserError(str(error)) from None
            self._loaded = key, Loaded(workbench, network, network.weights())
        return self._loaded[1]

    def close(self) -> None:
        if self._loaded:
            self._loaded[1].workbench.close()
        self._loaded = None
