"""The ethics sheet: a study's privacy terms, in the words in which its annotators are told them."""

from typing import Any, cast

from flead_common.page import consent
from flead_common.study.kit import Terms
from flead_common.study.label_noise import LabelNoise
from flead_server.membership.roster import Roster
from flead_server.monitoring.status import Status
from flead_server.storage.folder import StudyFolder
from flead_server.texts.files import TextFiles


def ethics_sheet(folder: StudyFolder, terms: Terms, status: Status) -> dict[str, list[str]]:
    """The points under each heading. A heading that does not apply to the study is left out."""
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
