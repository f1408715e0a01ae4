"""The warnings in a study's status that are about its people and its settings."""

from collections.abc import Iterator, Sequence, Set
from typing import TYPE_CHECKING

from flead_common.study.settings import Settings
from flead_server.membership.ledger import Ledger

if TYPE_CHECKING:
    from flead_server.monitoring.saved import RoundSize


def few_of(names: Sequence[str], most: int = 3) -> str:
    shown = [*names[: most - 1], f"{len(names) - most + 1} others"] if len(names) > most else list(names)
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def of_withdrawals(ledger: Ledger, leaving: list[str]) -> Iterator[str]:
    for withdrawal in ledger.pending:
        yield f"The withdrawal of {withdrawal.name} is not finished. If this stays, run 'flead withdraw' again."
    if leaving:
        yield f"{few_of(leaving, 9)} asked to leave the study. Their work stays in it until you run 'flead withdraw'."


def of_settings(settings: Settings, completed: int, invited: int, *, has_sums: bool) -> Iterator[str]:
    if completed > settings.rounds and not settings.one_visit:
        yield (
            f"study.yaml has rounds: {settings.rounds}, but {completed} rounds are done, and they all stand. For an "
            "earlier one, use 'flead export --round'."
        )
    if completed < (1 if settings.one_visit else settings.rounds):
        yield from of_too_few(settings, invited, may_change=not (completed or has_sums))


def of_too_few(
    settings: Settings, invited: int, *, may_change: bool = True, is_inviting: bool = False
) -> Iterator[str]:
    """`may_change` says that nobody has trained yet. While an operator invites, one annotator is only a beginning."""
    needed = settings.needed_updates
    if settings.privacy == "secure" and invited < needed and not (is_inviting and invited != 2):
        plain = ", or set privacy: plain in study.yaml and renew the kits. Under plain you see each annotator's update"
        what = "sum" if settings.one_visit else "round"
        yield (
            f"A secure {what} needs {needed} annotators, and the study has {invited}. Invite "
            f"{'a third' if needed - invited == 1 and needed == 3 else 'more'}{plain * may_change}."
        )


def of_left_out(names: Sequence[str], in_last_model: Set[str]) -> Iterator[str]:
    """`names` are those who are not in the best round's model."""
    if late := [name for name in names if name in in_last_model]:
        yield f"The best round came before {few_of(late, 9)} took part. 'flead export --round last' has their labels."
    if absent := [name for name in names if name not in in_last_model]:
        yield (
            f"The model has no labels of {few_of(absent, 9)}. For a round that they can still take part in, raise "
            "rounds in study.yaml."
        )


def of_open_sample(is_missing: bool) -> Iterator[str]:
    if is_missing:
        yield (
            "There are no agreement figures, because no sum had three annotators' votes on the open sample. Someone "
            "who leaves many of its items blank sends no votes."
        )


def of_minorities(sizes: Sequence["RoundSize"]) -> Iterator[str]:
    if few := [f"{each.round} ({each.annotators} of {each.asked})" for each in sizes if each.is_minority]:
        yield (
            f"Round{'s' * (len(few) > 1)} {few_of(few, 5)} closed on a minority of the annotators who were asked, so "
            "the model leans towards those who answered. To wait for more, raise quorum or deadline in study.yaml."
        )
