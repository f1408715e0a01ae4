"""What a study's report says. A report is passed on, so it counts people, and has no name, worker id or path."""

import re
from collections import Counter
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
from flead_server.export.model_card import evaluations, shaping_settings
from flead_server.membership.rollback import require_none_pending
from flead_server.membership.roster import Roster
from flead_server.monitoring.status import Status, study_status
from flead_server.storage.checkpoints import Checkpoints
from flead_server.storage.consent_form import consent_history
from flead_server.storage.folder import StudyFolder
from flead_server.storage.history import FEWEST_SCORERS, Record
from flead_server.storage.identity import Identity, frozen_settings
from flead_server.storage.link_records import read_link_records
from flead_server.storage.opened_sums import read_sums
from flead_server.texts.files import TextFiles, batches, guidelines_history, item_count, removed_numbers
from flead_server.texts.open_sample import OpenSampleReport

Facts = dict[str, Any]
"""A JSON object. Dataclasses in it stand for their fields."""


def _ethics_sheet(folder: StudyFolder, terms: Terms, status: Status) -> dict[str, list[str]]:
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


def _design(folder: StudyFolder, settings: Settings, status: Status, record: Record) -> Facts:
    files, in_rounds = TextFiles(folder), not settings.one_visit
    removed = len(removed_numbers(files))
    return {
        "one_visit": settings.one_visit,
        "labels": settings.labels,
        "model": record.model.title,
        "model_revision": record.model.revision,
        # None if the annotators bring their own.
        "texts": item_count(files) - removed if settings.has_texts else None,
        # How many more were handed out, and then removed. The open samples' figures leave them out.
        "removed": removed,
        "batches": files.batch_count,
        # Those whose items the model picked, by 'flead add --choose'.
        "chosen_batches": [number for number, each in enumerate(batches(files), 1) if each.is_chosen],
        # The most annotators that a text is dealt to. None for all of them, and in a study without texts.
        "overlap": settings.overlap if settings.has_texts else None,
        "rounds": status.round if in_rounds else None,
        "exported_round": status.best_round if in_rounds else None,
        "exported_because": status.best_because if in_rounds else None,
        "settings": shaping_settings(record),
    }


def _people(status: Status, roster: Roster, record: Record) -> Facts:
    """How many annotators. A key holder who labels nothing is not among them."""
    gone = {name for name in status.revoked if not roster.everyone()[name].is_helper}
    return {
        # Ever invited or signed up.
        "enrolled": len(status.annotators) + len(gone),
        # Those who remain, by "kit", "link" or "signup".
        "joined_by": Counter(each.joined_by for each in status.annotators),
        "groups": Counter(each.group for each in status.annotators if each.group),
        "in_model": len(record.contributors(status.best_round)) if status.best_round else 0,
        # In the model, "unsure" included. None where the study does not count them, as in rounds.
        "answers": sum(record.answers.values()) or None,
        "withdrawn": len(gone.intersection(status.withdrawn)),
        # Others, whose answers went with a sum that a withdrawal deleted.
        "lost": len(status.one_visit.lost) if status.one_visit else 0,
        # Their withdrawal is still to be done.
        "asked_to_leave": len(status.leave_requests),
        # Shut out and not withdrawn, so that what they had contributed stays.
        "revoked": len(gone.difference(status.withdrawn)),
        "failed_checks": sum(each.passed_checks is False for each in status.annotators),
    }


def _agreement(sample: OpenSampleReport, alpha: float) -> Facts:
    counts = {"batch": sample.batch, "items": sample.items, "annotators": sample.annotators}
    return {**counts, "alpha": Score(alpha, sample.alpha_interval), "unsure_share": sample.unsure_share}


def _groups(folder: StudyFolder, status: Status) -> Facts:
    """Each group's view. None is given while a sum still holds a withdrawn annotator's answers."""
    if not (status.one_visit and status.one_visit.is_by_group) or status.one_visit.leaving:
        return {"groups": [], "differences": [], "chance_gap": None, "chance_gap_of_shares": None, "within_chance": []}
    # Loading the solver takes a third of a second.
    from flead_server.texts.fitting import compare_groups

    return vars(compare_groups(folder))


def _privacy(folder: StudyFolder, settings: Settings, status: Status, sheet: dict[str, list[str]]) -> Facts:
    visit, roles = status.one_visit, Counter("helper" if each.is_helper else "annotator" for each in status.holders)
    holders = " and ".join(counted(count, role) for role, count in roles.items()) or "Not chosen yet"
    return {
        "level": settings.privacy,
        # The bound that holds now for any one answer. None where there is none.
        "epsilon": visit.epsilon if visit else None,
        "delta": visit.delta if visit else None,
        "label_epsilon": settings.label_epsilon,
        "holders": holders if settings.privacy == "secure" else None,
        # Whether key holders have opened any upload alone, under more noise: for a range check, or a withdrawal.
        "checked_links": any(part.checked_by for each in read_link_records(folder) for part in each.parts),
        "subtracted_leavers": any(each.has_subtracted for each in read_sums(folder)),
        "terms": sheet,
    }


def _version(version: str, time: str, text: str, agreed: int | None = None, first_batch: int | None = None) -> Facts:
    """One version of the consent form, to which so many `agreed`, or of the guidelines, in use from `first_batch`."""
    return {"version": version, "time": time, "text": text, "agreed": agreed, "first_batch": first_batch}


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


def read_report(folder: StudyFolder) -> Facts:
    """The content of report.json, but for its prose. It needs no server, no torch and no download."""
    require_none_pending(folder)
    settings, status, study = folder.settings(), study_status(folder), Identity.read(folder).id
    record, roster = _record(folder, settings), Roster(folder.roster)
    people, samples = _people(status, roster, record), status.agreements
    # The scores of a model of one person's labels would be that person's own.
    number = status.best_round if people["in_model"] >= FEWEST_SCORERS else None
    return {
        "format": "flead-report",
        "version": 1,
        "study": study,
        "written": datetime.now(UTC).date().isoformat(),
        "flead": version("flead"),
        "is_finished": status.state == State.FINISHED,
        "design": _design(folder, settings, status, record),
        "people": people,
        "guidelines": [
            _version(str(each.version), timestamp(each.time), each.text, first_batch=each.first_batch)
            for each in guidelines_history(TextFiles(folder))
        ],
        "consent_forms": [
            _version(each.version, each.time, each.text, len(each.agreed)) for each in consent_history(folder)
        ],
        "agreement": [_agreement(each, alpha) for each in samples if (alpha := each.krippendorff_alpha) is not None],
        "quality": evaluations(record, number, samples, settings.overlap) if number else [],
        "warnings": [line for each in (status.quality, *samples) if number and each for line in each.warnings],
        "curve": [] if status.one_visit else status.curve,
        "groups": _groups(folder, status),
        "privacy": _privacy(
            folder, settings, status, _ethics_sheet(folder, Terms.of(study, settings, record.model), status)
        ),
    }
