"""The warnings in a study's status about its annotators, its settings and what its model lacks."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import fields
from typing import TYPE_CHECKING

from flead_common.study.settings import FEWEST_IN_A_SUM, Settings
from flead_common.tables.phrases import counted

if TYPE_CHECKING:
    from flead_server.membership.ledger import Ledger
    from flead_server.monitoring.standings import VisitStatus
    from flead_server.monitoring.status import Status
    from flead_server.storage.history import Record


def few_of(names: Sequence[str], most: int = 3) -> str:
    """A list such as "ana, bo and 4 others", of `most` parts at most."""
    shown = [*names[: most - 1], f"{len(names) - most + 1} others"] if len(names) > most else list(names)
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def of_withdrawals(ledger: "Ledger", leaving: list[str]) -> Iterator[str]:
    """The withdrawals in `ledger` that are not finished, and those in `leaving`, who have asked for one."""
    for withdrawal in ledger.pending:
        yield f"The withdrawal of {withdrawal.name} is not finished. If this stays, run 'flead withdraw' again."
    if leaving:
        yield f"{few_of(leaving, 9)} asked to leave the study. Run 'flead withdraw' to take out any work of theirs."


def of_consent(status: "Status", outdated: Container[str]) -> Iterator[str]:
    """The awaited annotators among those who have agreed only to an `outdated` consent form."""
    if names := [each.name for each in status.annotators if each.is_awaited and each.name in outdated]:
        yield f"The consent form has changed, and {few_of(names, 9)} must agree to it before sending anything more."


def of_too_few(
    settings: Settings, invited: int, *, may_change: bool = True, is_inviting: bool = False
) -> Iterator[str]:
    """Too few annotators for a secure sum.

    Args:
        settings: The study's.
        invited: How many annotators it has.
        may_change: Whether `privacy` can still be changed, since nobody has sent anything.
        is_inviting: Whether the operator is inviting them just now, when the first is only a beginning.
    """
    needed = settings.needed_updates
    if settings.privacy == "secure" and invited < needed and not (is_inviting and invited != 2):
        plain = ", or set privacy: plain in study.yaml and renew the kits. Under plain you see each annotator's update"
        what = "sum" if settings.one_visit else "round"
        yield (
            f"A secure {what} needs {needed} annotators, and the study has {invited}. Invite "
            f"{'a third' if needed - invited == 1 and needed == 3 else 'more'}{plain * may_change}."
        )


def of_settings(status: "Status", settings: Settings, written: Settings, *, has_sums: bool) -> Iterator[str]:
    """Where the `settings` in force differ from those `written` in study.yaml, or do not fit the study."""
    if keys := [each.name for each in fields(Settings) if getattr(settings, each.name) != getattr(written, each.name)]:
        yield (
            f"The running server has not loaded the change to {few_of(keys, 9)} in study.yaml. This status shows what "
            "it goes by. To apply the change, stop the server and start it again."
        )
    if status.round > settings.rounds and not settings.one_visit:
        yield (
            f"study.yaml has rounds: {settings.rounds}, but {status.round} rounds are done, and they all stand. For an "
            "earlier one, use 'flead export --round'."
        )
    if status.round < (1 if settings.one_visit else settings.rounds):
        invited = max(len(status.annotators), status.signups.cap if status.signups else 0)
        yield from of_too_few(settings, invited, may_change=not (status.round or has_sums))


def of_annotators(status: "Status", *, is_over: bool) -> Iterator[str]:
    """Groups without a model, failed attention checks, and answers that went with a deleted sum."""
    for group in (each for each in status.groups if not each.has_model):
        if len(group.members) < FEWEST_IN_A_SUM:
            yield (
                f"The group {group.name} has {counted(len(group.members), 'annotator')}, and a model of its own needs "
                "three who send for the same sum. Add to it with 'flead invite --group'."
            )
        elif is_over:
            yield f"The group {group.name} has no model of its own, since no sum has three of its members."
    failed = (each for each in status.annotators if each.passed_checks is False)
    if names := [each.name for each in failed if not (each.in_model or each.left_out)]:
        yield (
            f"{few_of(names, 9)} failed the attention checks. To leave such uploads out before their sum is opened, "
            "set failed_checks: drop in study.yaml."
        )
    if (visit := status.one_visit) and visit.lost and visit.epsilon:
        remedy = (
            "They can send those again only to other key holders than that sum's, which raises their epsilon. To "
            "change the holders, invite a new helper and revoke the old one."
            if visit.needs_other_holders
            else "Ask them to connect, which sends those again and raises their epsilon."
        )
        yield f"A withdrawal deleted a sum with answers of {few_of(visit.lost, 9)}. {remedy}"


def of_minorities(status: "Status") -> Iterator[str]:
    """The rounds that closed with updates from fewer than half of those who were asked."""
    sizes = (each for each in status.shaped_by if 2 * each.annotators < (each.asked or 0) and not status.one_visit)
    if few := [f"{each.round} ({each.annotators} of {each.asked})" for each in sizes]:
        yield (
            f"Round{'s' * (len(few) > 1)} {few_of(few, 5)} closed on a minority of the annotators who were asked, so "
            "the model leans towards those who answered. To wait for more, raise quorum or deadline in study.yaml."
        )


def of_finished_study(status: "Status", settings: Settings, record: "Record", open_items: int) -> Iterator[str]:
    """What the results lack. `record` is the newest, and the study's open samples have `open_items` items in all."""
    if (visit := status.one_visit) and visit.answers is not None:
        yield from _of_unused_answers(status, visit, settings, open_items)
    elif not (visit or settings.sample):
        missing, in_last = (
            [each.name for each in status.annotators if not (each.in_model or each.asked_to_leave)],
            record.contributors(record.round),
        )
        if late := [name for name in missing if name in in_last]:
            yield (
                f"The best round came before {few_of(late, 9)} took part. 'flead export --round last' has their labels."
            )
        if absent := [name for name in missing if name not in in_last]:
            yield (
                f"The model has no labels of {few_of(absent, 9)}. For a round that they can still take part in, raise "
                "rounds in study.yaml."
            )
    if settings.open_sample and not status.agreements:
        yield (
            "There are no agreement figures, because no sum had three annotators' votes on the open sample. Someone "
            "who leaves many of its items blank sends no votes."
        )


def _of_unused_answers(status: "Status", visit: "VisitStatus", settings: Settings, open_items: int) -> Iterator[str]:
    if visit.waiting:
        remedy = "invite others, or add texts" if settings.has_texts else "invite others"
        why = (
            " Groups are opened apart, so uploads from no group, or from a group with fewer than three senders, wait "
            "even if they came in time."
        )
        yield (
            f"What {few_of(visit.waiting)} sent{' late' * (not visit.is_by_group)} cannot enter the model before a "
            f"further {counted(visit.lacking, 'annotator')} {'has' if visit.lacking == 1 else 'have'} sent, since a "
            f"sum needs three.{why * visit.is_by_group} If nobody else is to come, {remedy}."
        )
    invited, told = (each for each in status.annotators if each.joined_by != "signup"), {*visit.waiting, *visit.lost}
    others = [each for each in invited if not (each.left_out or each.asked_to_leave or each.name in told)]
    later = " Late uploads enter the model once three have come." * (settings.privacy == "secure")
    # A count of labels includes those of the open sample, which never enter the model.
    unused = {each.name: (each.labelled or 0) - open_items - each.in_model for each in others}
    if behind := [f"{name} ({count:,})" for name, count in unused.items() if count > 0]:
        least = "at least " * bool(open_items)
        yield (
            f"The model lacks {least}this many answers that have been given: {few_of(behind, 9)}. If they have not "
            f"sent them, ask them to connect and say that they are done.{later}"
        )
    if absent := [each.name for each in others if not each.in_model and unused[each.name] <= 0]:
        yield f"The model has no labels of {few_of(absent, 9)}, who can still send while the server runs.{later}"
