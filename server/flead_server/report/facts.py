"""What a study's report says. A report is passed on, so it counts people, and has no name, worker id or path."""

import re
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any, cast

from flead_common.page import consent
from flead_common.protocol.codes import State
from flead_common.scoring.intervals import Score
from flead_common.study.kit import Terms
from flead_common.study.label_noise import LabelNoise
from flead_common.study.model_pin import ModelPin
from flead_common.study.settings import Settings
from flead_common.tables.phrases import counted
from flead_server.events import timestamp
from flead_server.export.evaluation import Evaluation, evaluations
from flead_server.export.model_card import shaping_settings
from flead_server.membership.rollback import require_none_pending
from flead_server.membership.roster import Roster
from flead_server.monitoring.status import ScoredRound, Status, study_status
from flead_server.storage.checkpoints import Checkpoints
from flead_server.storage.consent_form import consent_history
from flead_server.storage.folder import StudyFolder
from flead_server.storage.history import FEWEST_SCORERS, Record
from flead_server.storage.identity import Identity, frozen_settings
from flead_server.texts.files import TextFiles, guidelines_history, item_count, removed_numbers
from flead_server.texts.fitting import GroupComparison, compare_groups
from flead_server.texts.open_sample import read_agreements


def ethics_sheet(folder: StudyFolder, terms: Terms, status: Status) -> dict[str, list[str]]:
    """A study's privacy terms by heading, in the words in which its annotators are told them.

    A heading that does not apply to the study is left out.
    """
    noise, roster = LabelNoise.of(terms), Roster(folder.roster)
    sent = consent.promise_on_one_visit(terms) if terms.one_visit else consent.promise_on_rounds(terms)
    sheet = {
        "What an annotator does": [consent.task_in_words(terms)],
        "What is sent, and what protects it": [*sent, *([noise.explanation] if noise else [])],
        "What else the operator sees": consent.promise_on_texts(terms),
        "Key holders": [consent.COLLUSION] * (terms.privacy == "secure"),
        "Groups": [line for group in sorted(set(roster.groups().values())) for line in consent.group_notice(group)],
        "Leaving": [consent.LEAVING],
    }
    if status.signups or any(each.is_link for each in roster.everyone().values()):
        has_checks = TextFiles(folder).checks.exists()
        form = consent.link_consent(terms, "", [], is_signup=status.signups is not None, has_checks=has_checks)
        said = " ".join(point for points in sheet.values() for point in points)
        for section in cast(list[dict[str, Any]], form["terms"]):
            sheet[f"From a link: {section['title'].lower()}"] = [each for each in section["points"] if each not in said]
    return {heading: points for heading, points in sheet.items() if points}


@dataclass(frozen=True)
class Design:
    one_visit: bool
    labels: tuple[str, ...]
    model: str
    model_revision: str | None
    texts: int | None
    """None if the annotators bring their own."""
    removed: int
    """How many more were handed out, and then removed. The open samples' figures leave them out."""
    batches: int
    overlap: int | None
    """The most annotators that a text is dealt to. None for all of them, and in a study without texts."""
    rounds: int | None
    """How many are complete. None in one visit."""
    exported_round: int | None
    exported_because: str | None
    settings: dict[str, object]


@dataclass(frozen=True)
class People:
    """How many annotators. A key holder who labels nothing is not among them."""

    enrolled: int
    """Ever invited or signed up."""
    joined_by: dict[str, int]
    """Those who remain, by "kit", "link" or "signup"."""
    groups: dict[str, int]
    in_model: int
    answers: int | None
    """In the model, "unsure" included. None where the study does not count them, as in rounds."""
    withdrawn: int
    asked_to_leave: int
    """Their withdrawal is still to be done."""
    revoked: int
    """Shut out and not withdrawn, so that what they had contributed stays."""
    failed_checks: int


@dataclass(frozen=True)
class Version:
    """One version of the guidelines or of the consent form."""

    version: str
    time: str
    text: str
    agreed: int | None = None
    """How many annotators agreed to this consent form."""
    first_batch: int | None = None
    """The first batch that was labelled under these guidelines."""


@dataclass(frozen=True)
class Agreement:
    batch: int
    items: int
    annotators: int
    alpha: Score
    unsure_share: float


@dataclass(frozen=True)
class Privacy:
    level: str
    epsilon: float | None
    """The bound that holds now for any one answer. None where there is none."""
    delta: float | None
    label_epsilon: float | None
    holders: str | None
    """Who holds the keys, by role. None under `plain`."""
    terms: dict[str, list[str]]
    """The ethics sheet: under each heading, what annotators are told."""


@dataclass(frozen=True)
class Report:
    study: str
    written: str
    flead: str
    is_finished: bool
    design: Design
    people: People
    guidelines: list[Version]
    consent_forms: list[Version]
    agreement: list[Agreement]
    quality: list[Evaluation]
    warnings: list[str]
    curve: list[ScoredRound]
    groups: GroupComparison
    privacy: Privacy


def _design(folder: StudyFolder, settings: Settings, status: Status, record: Record) -> Design:
    files = TextFiles(folder)
    return Design(
        one_visit=settings.one_visit,
        labels=settings.labels,
        model=record.model.title,
        model_revision=record.model.revision,
        texts=item_count(files) - len(removed_numbers(files)) if settings.has_texts else None,
        removed=len(removed_numbers(files)),
        batches=files.batch_count,
        overlap=settings.overlap if settings.has_texts else None,
        rounds=None if settings.one_visit else status.round,
        exported_round=None if settings.one_visit else status.best_round,
        exported_because=None if settings.one_visit else status.best_because,
        settings=shaping_settings(record),
    )


def _people(folder: StudyFolder, status: Status, record: Record) -> People:
    everyone = {name for name, entry in Roster(folder.roster).with_signups().items() if not entry.is_helper}
    withdrawn = everyone.intersection(status.withdrawn)
    return People(
        enrolled=len(everyone),
        joined_by=dict(Counter(each.joined_by for each in status.annotators)),
        groups=dict(Counter(each.group for each in status.annotators if each.group)),
        in_model=len(record.contributors(status.best_round)) if status.best_round else 0,
        answers=sum(record.answers.values()) or None,
        withdrawn=len(withdrawn),
        asked_to_leave=len(status.leave_requests),
        revoked=len(everyone.intersection(status.revoked) - withdrawn),
        failed_checks=sum(each.passed_checks is False for each in status.annotators),
    )


def _holders(status: Status) -> str | None:
    if status.privacy != "secure":
        return None
    roles = Counter("helper" if each.is_helper else "annotator" for each in status.holders)
    return " and ".join(counted(count, role) for role, count in roles.items()) or "Not chosen yet"


def _record(folder: StudyFolder, settings: Settings) -> Record:
    """The newest checkpoint's record or, while there is no trained model, one of the settings as they are now."""
    if (newest := Checkpoints(folder.checkpoints).newest_record()) and newest.round:
        return newest
    pin = Identity.read(folder).pin
    if not pin or pin.name != settings.model:
        # A model is pinned when the first kit is made. Without a revision, its title leaves out any path.
        is_on_hub = (
            bool(re.fullmatch(r"\w[\w.-]*/[\w.-]+", settings.model)) and not (folder.path / settings.model).exists()
        )
        pin = ModelPin(settings.model, (settings.model_revision or "main") if is_on_hub else None, {})
    return Record(0, 0.0, pin, frozen_settings(settings), settings.recorded())


def read_report(folder: StudyFolder) -> Report:
    """The report of the study as it stands. It needs no server, no torch and no download."""
    require_none_pending(folder)
    settings, status, study = folder.settings(), study_status(folder), Identity.read(folder).id
    record, samples, visit = _record(folder, settings), read_agreements(folder, settings), status.one_visit
    design, people = _design(folder, settings, status, record), _people(folder, status, record)
    # The scores of a model of one person's labels would be that person's own.
    number = status.best_round if people.in_model >= FEWEST_SCORERS else None
    quality = evaluations(record, number, samples, settings.overlap) if number else []
    agreement = [
        Agreement(each.batch, each.items, each.annotators, Score(alpha, each.alpha_interval), each.unsure_share)
        for each in samples
        if (alpha := each.krippendorff_alpha) is not None
    ]
    epsilon, delta = (visit.epsilon, visit.delta) if visit else (None, None)
    sheet = ethics_sheet(folder, Terms.of(study, settings, record.model), status)
    privacy = Privacy(settings.privacy, epsilon, delta, settings.label_epsilon, _holders(status), sheet)
    return Report(
        study=study,
        written=datetime.now(UTC).date().isoformat(),
        flead=version("flead"),
        is_finished=status.state == State.FINISHED,
        design=design,
        people=people,
        guidelines=[
            Version(str(each.version), timestamp(each.time), each.text, first_batch=each.first_batch)
            for each in guidelines_history(TextFiles(folder))
        ],
        consent_forms=[
            Version(each.version, each.time, each.text, len(each.agreed)) for each in consent_history(folder)
        ],
        agreement=agreement,
        quality=quality,
        warnings=status.quality.warnings if number and status.quality else [],
        curve=[] if visit else status.curve,
        groups=GroupComparison([], []) if visit and visit.leaving else compare_groups(folder),
        privacy=privacy,
    )
