"""The warnings in a study's status that are about its people and its settings."""

from collections.abc import Iterator, Sequence

from flead_common.study.settings import Settings
from flead_server.membership.ledger import Ledger
from flead_server.monitoring.saved import RoundSize


def few_of(names: Sequence[str], most: int = 3) -> str:
    shown = [*names[: most - 1], f"{len(names) - most + 1} others"] if len(names) > most else list(names)
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def of_withdrawals(ledger: Ledger, leaving: list[str]) -> Iterator[str]:
    for withdrawal in ledger.pending:
        yield f"The withdrawal of {withdrawal.name} is not finished. If this stays, run 'flead withdraw' again."
    if leaving:
        yield f"{few_of(leaving, 9)} asked to leave the study. Their work stays in it until you run 'flead withdraw'."


def of_settings(settings: Settings, completed: int, invited: int) -> Iterator[str]:
    if completed > settings.rounds:
        yield (
            f"study.yaml has rounds: {settings.rounds}, but {completed} rounds are done, and they all stand. For an "
            "earlier one, use 'flead export --round'."
        )
    if completed < settings.rounds and settings.privacy == "secure" and invited < (needed := settings.needed_updates):
        yield f"A secure round needs {needed} annotators, and the study has {invited}. It waits until you invite more."


def of_minorities(sizes: Sequence[RoundSize]) -> Iterator[str]:
    if few := [f"{each.round} ({each.annotators} of {each.asked})" for each in sizes if each.is_minority]:
        yield (
            f"Round{'s' * (len(few) > 1)} {few_of(few, 5)} closed on a minority of the annotators who were asked, so "
            "the model leans towards those who answered. To wait for more, raise quorum or deadline in study.yaml."
        )
