"""The choice of a study's algorithm."""

from flead_common.study.settings import Settings
from flead_server.rounds.loop import Algorithm, FederatedAveraging


def algorithm_of(settings: Settings) -> type[Algorithm]:
    if not settings.one_visit:
        return FederatedAveraging
    # Imported late: its solver takes time and memory to load, and no other study needs it.
    from flead_server.rounds.one_visit import OneVisit

    return OneVisit
