"""From the annotators' updates to the next shared model. Everything here is pure, and works value by value."""

from flead_common.averaging.fedadam import FedAdam
from flead_common.averaging.fedavg import FedAvg
from flead_common.averaging.fedavgm import FedAvgM
from flead_common.averaging.optimizer import ServerOptimizer
from flead_common.study.settings import Settings


def server_optimizer(settings: Settings) -> ServerOptimizer:
    optimizers: dict[str, ServerOptimizer] = {
        "fedavg": FedAvg(settings.server_rate),
        "fedavgm": FedAvgM(settings.server_rate, settings.server_momentum),
        "fedadam": FedAdam(settings.server_rate, settings.server_momentum),
    }
    return optimizers[settings.server_optimizer]
