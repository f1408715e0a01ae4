"""The one neural network that a machine loads, and its activation cache. A simulation's annotators share them."""

import gc
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from flead_common.study.kit import Terms
from flead_common.study.model_pin import fetch_model
from flead_common.study.training_config import TrainingConfig

if TYPE_CHECKING:
    from flead_common.learning.network import Network
    from flead_common.learning.speedups.activation_cache import ActivationCache


@dataclass(frozen=True)
class Machine:
    """Where the pretrained model is, the torch device and threads to run it on, and the activation cache's file."""

    model_folder: Path | None
    """None: the kit's model is fetched when it is first needed."""
    device: str = "auto"
    threads: int | None = None
    cache: Path | None = None


@dataclass
class ModelCache:
    """Loads the network, and torch, only once there is something to train, so that a waiting client stays small."""

    terms: Terms
    machine: Machine
    _network: "tuple[object, Network] | None" = field(default=None, init=False)
    _cache: "ActivationCache | None" = field(default=None, init=False)

    def network(
        self, training_config: TrainingConfig, progress: Callable[[str, int, int], None] = lambda *_: None
    ) -> "Network":
        """The network, rebuilt if the architecture has changed. Its weights are whatever its last user left."""
        from flead_common.learning.devices import choose_device, limit_threads
        from flead_common.learning.network import Base, Network
        from flead_common.learning.speedups.activation_cache import ActivationCache

        if self._network is None or self._network[0] != training_config.architecture:
            self._network, terms = None, self.terms
            # The old network has reference cycles, so it would otherwise stay in memory beside the new one.
            gc.collect()
            progress("Loading the model", 0, 1)
            limit_threads(self.machine.threads)
            self._cache = self._cache or ActivationCache(self.machine.cache)
            base = Base(
                terms.task, self.machine.model_folder or fetch_model(terms.model), terms.model.fingerprint, terms.labels
            )
            self._network = (
                training_config.architecture,
                Network(base, training_config, choose_device(self.machine.device), self._cache),
            )
        return self._network[1]

    def drop_network(self) -> None:
        """Discard the network after a failure, which may have left it in any state."""
        self._network = None

    def close(self) -> None:
        """Unload the network, and close its activation cache."""
        self._network = None
        if self._cache:
            self._cache.close()
            self._cache = None
