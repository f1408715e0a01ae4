"""The page's files for one study. They lie beside the state folder, so that losing that folder loses no label."""

import shutil
import threading
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from flead_client.migration import consent_stands
from flead_client.record_file import RecordFile
from flead_common.study.kit import Terms

_SUFFIX = "-labels"


@dataclass(frozen=True)
class Preferences:
    """Whether the page blurs items, and whether single keys give labels."""

    blur: bool = False
    keys: bool = True


@dataclass(frozen=True)
class Enrolment:
    """`enrolment.json`: what the annotator has agreed to, and what else the page keeps between runs."""

    agreed_to: str = ""
    """The fingerprint of the terms that the annotator consented to."""
    agreed_form: str = ""
    """The version of the study's own form that they consented to."""
    has_left: bool = False
    awaits_withdrawal: bool = False
    """Whether they left earlier, and the operator had not yet withdrawn them when this computer last heard."""
    last_step: str = ""
    """The last next step that the annotator was told, to show while offline."""
    flags: dict[str, str] = field(default_factory=dict)
    """The command-line flags of earlier runs, which a bare `flead join` reuses."""
    preferences: Preferences = field(default_factory=Preferences)

    def has_agreed_to(self, terms: Terms) -> bool:
        """Whether the consent covers these `terms`, also if an earlier version recorded it."""
        return self.agreed_to == terms.fingerprint or consent_stands(self.agreed_to, terms)


class LabelFolder:
    """The folder at `path`, which holds the journal, a copy of the kit and the enrolment."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.kit, self.answers = path / "annotator.kit", path / "answers.jsonl"
        self.lock, self.address = path / "page.lock", path / "page.address"
        self.opener, self.sheets = path / "open.html", path / "sheets.json"
        self._enrolment = RecordFile(path / "enrolment.json", Enrolment, version=1)
        self._updating = threading.Lock()

    @classmethod
    def beside(cls, state: Path) -> "LabelFolder":
        """The label folder that belongs to the state folder `state`."""
        return cls(state.absolute().with_name(state.name + _SUFFIX))

    @classmethod
    def all_in(cls, root: Path) -> list["LabelFolder"]:
        """The label folders under `root`, the most recently opened first."""
        kits = sorted(root.glob(f"*{_SUFFIX}/annotator.kit"), key=lambda kit: kit.stat().st_mtime, reverse=True)
        return [cls(kit.parent) for kit in kits]

    def enrolment(self) -> Enrolment:
        """A damaged file counts as empty: the page then asks for consent again, and no label is lost."""
        return self._enrolment.read()

    def update(self, **changes: Any) -> None:
        """Change some fields of the enrolment. Any thread may."""
        with self._updating:
            if (changed := replace(self.enrolment(), **changes)) != self.enrolment():
                self._enrolment.write(changed)

    def note_leaving(self, *, is_withdrawn: bool) -> None:
        """After `flead leave`, which keeps the labels: ask for consent again, and tell of a pending withdrawal."""
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._enrolment.write(Enrolment(awaits_withdrawal=not is_withdrawn))

    def clear(self, *, is_withdrawn: bool) -> None:
        """Delete the folder of someone who has left. A pending withdrawal is remembered, in case they join again."""
        shutil.rmtree(self.path, ignore_errors=True)
        if not is_withdrawn:
            self.note_leaving(is_withdrawn=False)
