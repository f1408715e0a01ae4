"""A study's status, for a terminal."""

import time
from collections.abc import Iterator

from flead_common.protocol import State
from flead_common.schema import spell_duration
from flead_server.monitoring.standing import awaited, grouped, part
from flead_server.status import Status

MOST_ROWS = 30
_MOST_POINTS = 20
_BAR = 30


def _headline(status: Status) -> Iterator[str]:
    state = {
        State.STOPPED: "the server is not running",
        State.SCORING: "scoring the final model",
    }.get(status.state, status.state.replace("_", " "))
    paused = ", and the study is paused" if status.paused and status.state != State.PAUSED else ""
    yield f"{status.round} of {status.rounds} rounds done; {state}{paused}."
    if opened := status.open_round:
        left = None if opened.deadline_at is None else opened.deadline_at - time.time()
        deadline = "" if left is None else f" Deadline: {f'in {spell_duration(left)}' if left > 0 else 'passed'}."
        age = spell_duration(time.time() - opened.opened_at)
        yield f"Round {opened.round} opened {age} ago. Updates: {opened.updates}; quorum: {status.quorum}.{deadline}"
        if whom := awaited(status):
            yield f"Waiting for {whom}."
    elif status.next_round_at and status.next_round_at > time.time():
        yield f"Round {status.round + 1} opens in {spell_duration(status.next_round_at - time.time())}."
    if len(status.annotators) < status.min_annotators:
        yield f"Invited: {len(status.annotators)} of the {status.min_annotators} annotators that a round needs."


def _annotators(status: Status, most: int) -> Iterator[str]:
    yield f"Annotators: {sum(annotator.online for annotator in status.annotators)} of {len(status.annotators)} online"
    shown = [annotator for members in grouped(status).values() for annotator in members][:most]
    width = max(len(annotator.name) for annotator in shown)
    for annotator in shown:
        presence = "online" if annotator.online else "offline"
        yield f"  {annotator.name:<{width}}  {presence:<7}  {part(annotator)}".rstrip()
    if len(shown) < len(status.annotators):
        yield f"  and {len(status.annotators) - len(shown)} more; --json lists them all"


def _curve(status: Status, most: int) -> Iterator[str]:
    step = -(-len(status.curve) // min(most, _MOST_POINTS))
    always = (status.best_round, status.curve[-1].round)
    points = [point for index, point in enumerate(status.curve) if index % step == 0 or point.round in always]
    highest = max(point.cross_entropy for point in points) or 1.0
    yield "  round  labels  accuracy  cross-entropy"
    for point in points:
        bar = "#" * round(_BAR * point.cross_entropy / highest)
        yield f"  {point.round:>5}  {point.labels:>6}  {point.accuracy:>8.3f}  {point.cross_entropy:.3f} {bar}"


def status_lines(status: Status, most_rows: int = MOST_ROWS) -> Iterator[str]:
    yield from _headline(status)
    if status.monitor:
        yield f"Live page: {status.monitor}"
    if status.annotators:
        yield from ("", *_annotators(status, most_rows))
    if revoked := [name for name in status.revoked if name not in status.withdrawn]:
        yield f"Revoked: {', '.join(revoked)}"
    if status.withdrawn:
        yield f"Withdrawn: {', '.join(status.withdrawn)}"
    if status.curve:
        yield from ("", "Held-out scores, over all annotators", *_curve(status, most_rows))
    elif status.round:
        yield from ("", "There is no learning curve: it needs held-out labels from two annotators (secure: three).")
    if status.best_round:
        yield from ("", f"'flead export' would write round {status.best_round} ({status.best_because}).")
    for warning in status.warnings:
        yield f"Warning: {warning}"
