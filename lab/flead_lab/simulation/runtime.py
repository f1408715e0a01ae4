"""Loading the one network that all simulated annotators and baselines share, with its activation cache."""

import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from platformdirs import user_cache_path

from flead_client.training.model_cache import Machine, ModelCache
from flead_common.items.annotations import Texts
from flead_common.study.kit import Terms
from flead_common.study.model_pin import ModelPin, fetch_model, pin_model
from flead_common.study.settings import Settings
from flead_common.weights import Float32s

if TYPE_CHECKING:
    from flead_common.learning.network import Network

_NEARLY_FULL = 0.9
StageProgress = Callable[[str, int, int], None]
"""Is called with a stage's name, the amount done and the total."""


def quietly(*_: object) -> None:
    """A callback that does nothing."""


@dataclass(frozen=True, kw_only=True)
class Hardware:
    """Where the lab trains. The same kind of device and number of threads give the same results, bit for bit."""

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
    """A network in memory."""

    models: ModelCache
    network: "Network"
    start: Mapping[str, Float32s]
    """The weights of round 0, before any of a study's texts are known."""


@dataclass
class Runtime:
    """Keeps one network in memory from run to run. Close it after use."""

    hardware: Hardware = field(default_factory=Hardware)
    pins: dict[tuple[str, str | None], ModelPin] = field(default_factory=dict)
    shared_seconds: float = 0.0
    """The CPU time of loading models and filling the cache. Whichever run comes first does that for all."""
    _loaded: tuple[object, Loaded] | None = None

    @cached_property
    def _cache_file(self) -> Path:
        """The activation cache. One that earlier work has nearly filled is deleted, since it would take nothing new."""
        from flead_common.learning.speedups.activation_cache import DEFAULT_LIMIT

        with suppress(OSError):
            if (path := self.hardware.cache_file).stat().st_size > _NEARLY_FULL * DEFAULT_LIMIT:
                path.unlink()
        return self.hardware.cache_file

    def pin(self, settings: Settings) -> ModelPin:
        """The exact model files that `settings` name, resolved once."""
        if (asked := (settings.model, settings.model_revision)) not in self.pins:
            self.pins[asked] = pin_model(*asked, Path())
        return self.pins[asked]

    def terms(self, settings: Settings) -> Terms:
        """A simulated client's terms. They are always plain, since one process has nobody to hide an upload from."""
        return replace(Terms.of("lab", settings, self.pin(settings)), privacy="plain", open_sample=0)

    def load(self, settings: Settings, items: Sequence[Texts] = (), progress: StageProgress = quietly) -> Loaded:
        """The network for `settings`, which replaces the loaded one if they differ. `items` are put in the cache."""
        from flead_common.learning.devices import choose_device
        from flead_common.learning.fitting import fill_cache
        from flead_common.learning.network import Base, Network

        began = time.process_time()
        if settings.one_visit and settings.has_texts:
            # The server's fit replaces the projection by one with a row for each label.
            settings = replace(settings, dimensions=len(settings.labels))
        pin, hardware = self.pin(settings), self.hardware
        key = (pin.fingerprint, settings.task, settings.labels, settings.seed, settings.architecture)
        if self._loaded is None or self._loaded[0] != key:
            self.close()
            choose_device(hardware.device)
            machine = Machine(fetch_model(pin), hardware.device, hardware.threads, self._cache_file)
            models = ModelCache(self.terms(settings), machine)
            network = models.network(settings)
            # A linear head starts from what the encoder makes of some texts, which a server works out in float32.
            base = Base(settings.task, fetch_model(pin), pin.fingerprint, settings.labels)
            exact = Network(base, settings) if settings.has_linear_head and network.is_rounded else network
            self._loaded = key, Loaded(models, network, exact.starting_weights())
        fill_cache(self._loaded[1].network, items, progress)
        self.shared_seconds += time.process_time() - began
        return self._loaded[1]

    def start(self, settings: Settings, texts: Iterable[Texts]) -> Mapping[str, Float32s]:
        """The weights of round 0. The server has seen `texts` only in a study that hands them out."""
        from flead_common.learning.starts import suited_to

        loaded = self.load(settings)
        return suited_to(texts if settings.has_texts else (), loaded.start, loaded.network, settings)

    def close(self) -> None:
        if self._loaded:
            self._loaded[1].models.close()
        self._loaded = None
