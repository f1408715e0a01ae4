"""The study's own consent form: `consent.md` is the present one, and `consent.jsonl` keeps every version."""

import json
from contextlib import suppress
from dataclasses import dataclass
from time import time

from flead_common.errors import UserError
from flead_common.files import append_line, write_file
from flead_common.study.kit import version_of
from flead_server.events import Kind, timestamp
from flead_server.storage.audit_log import json_lines
from flead_server.storage.folder import StudyFolder

LARGEST_FORM = 100_000
"""In bytes. A kit must be able to carry it."""


@dataclass(frozen=True)
class ConsentVersion:
    version: str
    time: str
    """When it first became the study's form, in ISO 8601."""
    text: str
    agreed: list[str]
    """Who has agreed to it, in the order in which the server heard."""


def _keep_version(folder: StudyFolder, text: str) -> None:
    """Add the form `text` to the archive, unless it is there."""
    if all(entry["text"] != text for entry in json_lines(folder.consent_versions)):
        append_line(
            folder.consent_versions, json.dumps({"version": version_of(text), "time": timestamp(time()), "text": text})
        )


def write_consent_form(folder: StudyFolder, text: str) -> None:
    if len(text.encode()) > LARGEST_FORM:
        raise UserError(
            f"--consent: the form is longer than {LARGEST_FORM // 1000} kB. Shorten it; images are not shown."
        )
    _keep_version(folder, text)
    write_file(folder.consent_form, text.encode())


def _written(folder: StudyFolder) -> str | None:
    with suppress(FileNotFoundError):
        if (text := folder.consent_form.read_bytes().decode(errors="replace")).strip():
            return text
    return None


class ConsentForm:
    """Follows `consent.md`, which the operator may also edit in place, and archives each version that it sees."""

    def __init__(self, folder: StudyFolder) -> None:
        self._folder = folder
        self._text = next((entry["text"] for entry in reversed(list(json_lines(folder.consent_versions)))), None)

    def present(self) -> str | None:
        """None if the study has never had a form. An editor may empty the file as it saves, so the last one stands."""
        if (text := _written(self._folder)) and text != self._text:
            _keep_version(self._folder, text)
            self._text = text
        return self._text


def consent_history(folder: StudyFolder) -> list[ConsentVersion]:
    """Every version of the form, oldest first, with those whom the audit log records as agreeing to it."""
    agreed: dict[str, dict[str, None]] = {}
    for entry in json_lines(folder.audit):
        if entry.get("event") == Kind.CONSENTED:
            agreed.setdefault(entry.get("study_form", ""), {})[entry["annotator"]] = None
    return [
        ConsentVersion(**entry, agreed=list(agreed.get(entry["version"], ())))
        for entry in json_lines(folder.consent_versions)
    ]


def yet_to_agree_again(folder: StudyFolder) -> set[str]:
    """Those who have agreed to an earlier version of the form, and not to the present one."""
    if len(versions := list(json_lines(folder.consent_versions))) < 2:
        return set()
    present, history = version_of(_written(folder) or versions[-1]["text"]), consent_history(folder)
    agreed = {name for each in history if each.version == present for name in each.agreed}
    return {name for each in history for name in each.agreed} - agreed
