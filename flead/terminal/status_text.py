"""A study's status, for a terminal."""

import time
from collections.abc import Iterator

from flead_common.protocol.codes import State
from flead_common.scoring.quality import Quality
from flead_common.study.schema import spell_duration
from flead_common.tables.phrases import counted, quoted
from flead_server.monitoring import wording
from flead_server.monitoring.cautions import few_of
from flead_server.monitoring.standings import Standing
from flead_server.monitoring.status import Status
from flead_server.texts.open_sample import OpenSampleReport

MOST_ROWS = 30
_MOST_POINTS = 20
_BAR = 30


def _summary(status: Status, now: float) -> Iterator[str]:
    """What the top of the live page says. Lines that do not apply are empty."""
    done = "One visit" if status.one_visit else f"{status.round} of {status.rounds} rounds done"
    paused = ", and the study is paused" if status.paused and status.state != State.PAUSED else ""
    yield f"{done}. {wording.headline(status, now)}{paused}."
    yield wording.signups_line(status)
    if (opened := status.open_round) and not (status.one_visit and status.one_visit.leaving):
        age = "" if status.one_visit else f"Round {opened.round} opened {spell_duration(now - opened.opened_at)} ago. "
        left = (opened.deadline_at or 0) - now
        deadline = f" Deadline: {f'in {spell_duration(left)}' if left > 0 else 'passed'}." if opened.deadline_at else ""
        end = " Cut short by 'flead close'." if opened.is_closed else deadline
        yield f"{age}Updates: {opened.updates}; quorum: {status.quorum}.{end}"
    yield from (*wording.advice(status, now), wording.in_model_line(status), wording.bound_line(status))
    if len(status.annotators) < status.min_annotators and status.state == State.STOPPED and not status.one_visit:
        yield f"Invited: {len(status.annotators)} of the {status.min_annotators} annotators that a round needs."
    yield f"Live page: {status.monitor}" if status.monitor else ""
    yield wording.holders_line(status)
    if status.shown_columns is not None:
        columns = ", ".join(quoted(name, 200) for name in status.shown_columns)
        yield f"Beside each item, annotators see {columns or 'no other column'}."


def _annotators(status: Status, most: int, now: float) -> Iterator[str]:
    yield f"Annotators: {sum(annotator.online for annotator in status.annotators)} of {len(status.annotators)} online"
    shown = status.having(*Standing)[:most]
    width = max(len(annotator.name) for annotator in shown)
    for annotator in shown:
        presence = "by link" if annotator.joined_by != "kit" else "online" if annotator.online else "offline"
        progress = f"{annotator.labelled} of {annotator.assigned} labelled" if annotator.assigned else ""
        notes = [
            annotator.group and f"group {annotator.group}",
            progress,
            wording.activity(annotator, status),
            wording.in_model_note(annotator, status),
            wording.silence(annotator, now),
        ]
        about = "; ".join(filter(None, notes))
        yield f"  {annotator.name:<{width}}  {presence:<7}  {about}".rstrip()
    if len(shown) < len(status.annotators):
        yield f"  and {len(status.annotators) - len(shown)} more; --json lists them all"


def _curve(status: Status, most: int) -> Iterator[str]:
    step = -(-len(status.curve) // min(most, _MOST_POINTS))
    always = (status.best_round, status.curve[-1].round)
    highest = max(point.cross_entropy for point in status.curve) or 1.0
    sizes, is_other, any_other = {each.round: each.annotators for each in status.shaped_by}, False, False
    yield "  round  shaped by  labels  accuracy  cross-entropy"
    for index, point in enumerate(status.curve):
        is_other |= index > 0 and not point.same_labels
        if index % step == 0 or point.round in always:
            counts = f"{point.round:>5}  {sizes.get(point.round, '-'):>9}  {point.labels:>6}{'*' if is_other else ' '}"
            bar = "#" * round(_BAR * point.cross_entropy / highest)
            yield f"  {counts} {point.accuracy:>8.3f}  {point.cross_entropy:.3f} {bar}"
            is_other, any_other = False, any_other or is_other
    if any_other:
        yield "  * Other labels than in the row above, so the two do not compare."


def _quality(quality: Quality, most: int) -> Iterator[str]:
    yield f"Quality{'' if quality.is_estimate else f' of round {quality.round}'}, on {quality.basis}"
    guess = quality.baseline_cross_entropy
    against = "" if guess is None else f"  (always guessing the label frequencies: {guess:.3f})"
    yield f"  cross-entropy  {quality.cross_entropy:.3f}{against}"
    f1_scores = {"macro-F1": quality.macro_f1, "micro-F1": quality.micro_f1}
    yield from (f"  {name:<13}  {value:.3f}" for name, value in f1_scores.items() if value is not None)
    if quality.mean_rating_chosen is not None:
        yield f"  mean rating    {quality.mean_rating_chosen:.2f}   (the annotators': {quality.mean_rating_given:.2f})"
    recalls = [(recall, label) for label, recall in quality.recall.items() if recall is not None]
    if quality.mean_rating_given is None or len(recalls) > most:
        recalls.sort()
    for recall, label in recalls[:most]:
        yield f"  recall         {recall:.3f}  {label} ({quality.labels_by_class[label]})"
    if len(recalls) > most:
        yield f"  and {len(recalls) - most} more, none lower; --json lists them all"
    yield from (f"  {note}" for note in quality.notes)


def _spelt(alpha: float | None, interval: tuple[float, float] | None = None) -> str:
    within = f"  (95% interval {interval[0]:.2f} to {interval[1]:.2f})" if interval else ""
    return "undefined" if alpha is None else f"{alpha:.3f}{within}"


def _alphas(samples: list[OpenSampleReport]) -> Iterator[str]:
    yield "  batch  items  annotators  Krippendorff's alpha"
    for each in samples:
        spelt = _spelt(each.krippendorff_alpha, each.alpha_interval)
        yield f"  {each.batch:>5}  {each.items:>5}  {each.annotators:>10}  {spelt}"


def _open_sample(sample: OpenSampleReport, most: int, status: Status) -> Iterator[str]:
    which = f" of batch {sample.batch}" * (sample.batch > 1 or len(status.agreements) > 1)
    yield f"Open sample{which}: {counted(sample.items, 'item')}, voted on by {sample.annotators} annotators"
    if sample.left_blank:
        them = "them" if sample.left_blank > 1 else "it"
        yield f"  {sample.left_blank} more left out, since someone left {them} blank"
    yield f"  Krippendorff's alpha  {_spelt(sample.krippendorff_alpha, sample.alpha_interval)}"
    for label, alpha in list((sample.alpha_by_label or {}).items())[:most]:
        yield f"  {'':<20}  {_spelt(alpha)}  {label}"
    yield f"  unsure                {sample.unsure_share:.0%} of the votes"
    if model := sample.model:
        guess = f"guessing: {model.baseline_cross_entropy:.3f}"
        scores = f"cross-entropy {model.cross_entropy:.3f} ({guess}), macro-F1 {model.macro_f1:.3f}"
        yield f"  {'the model' if status.one_visit else f'model of round {model.round}':<20}  {scores}"
    for index, item in enumerate(sample.contested[:most]):
        votes = ", ".join(
            f"{label} {count}" for label, count in [*item.votes.items(), ("unsure", item.unsure)] if count
        )
        yield f"  {'' if index else 'most contested':<20}  {quoted(item.text, 60)}: {votes}"


def status_lines(status: Status, most_rows: int = MOST_ROWS) -> Iterator[str]:
    """The lines that 'flead status' prints, with at most `most_rows` in each list."""
    now = time.time()
    yield from filter(None, _summary(status, now))
    if status.annotators:
        yield from ("", *_annotators(status, most_rows, now))
    if status.groups:
        width = max(len(group.name) for group in status.groups)
        rows = (f"  {each.name:<{width}}  {wording.group_line(each)}" for each in status.groups[:most_rows])
        yield from ("", "Groups", *rows)
    if revoked := [name for name in status.revoked if name not in status.withdrawn]:
        yield f"Revoked: {few_of(revoked, most_rows)}"
    if status.withdrawn:
        yield f"Withdrawn: {few_of(status.withdrawn, most_rows)}"
    if status.curve and not status.one_visit:
        yield from ("", "Held-out scores, over all annotators", *_curve(status, most_rows))
    elif status.round and not status.one_visit:
        yield from ("", "There is no learning curve: it needs held-out labels from two annotators (secure: three).")
    if status.quality:
        yield from ("", *_quality(status.quality, most_rows))
    if len(status.agreements) > 1:
        yield from ("", "Open samples, by batch", *_alphas(status.agreements[-most_rows:]))
    for sample in reversed(status.agreements[-most_rows:]):
        yield from ("", *_open_sample(sample, most_rows, status))
    if status.best_round and not (status.held or status.one_visit):
        yield from ("", f"'flead export' would write round {status.best_round} ({status.best_because}).")
    for warning in status.warnings:
        yield f"Warning: {warning}"
