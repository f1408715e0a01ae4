"""Upgrades a study's folder that an earlier version wrote, the first time that it is opened.

The folder's version is that of study.json, and study.yaml has the same. A step changes a `Draft` in memory, so a step
that fails has changed nothing. The result goes into a journal, and from there into the files. Whoever opens the study
after a crash finishes the journal, so a step never sees a folder that is half upgraded.
"""

import json
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from flead_common.files import sync_folder, write_file
from flead_common.locks import exclusive
from flead_common.protocol.codes import sum_group
from flead_common.seeds import digest
from flead_common.study.kit import Terms
from flead_common.study.migration import (
    SETTINGS_STEPS,
    Content,
    Steps,
    earlier_fingerprints,
    newest,
    unchanged,
    upgraded,
    whole_config,
)
from flead_common.study.model_pin import ModelPin
from flead_common.study.presets import settings_from, with_defaults
from flead_common.study.schema import build
from flead_common.study.settings import Settings
from flead_server.storage import stored
from flead_server.storage.audit_log import AuditLog
from flead_server.storage.study_file import naming, read_values, render

_IDENTITY, _SETTINGS, _ROSTER, _JOURNAL = "study.json", "study.yaml", "annotators.json", "upgrade.json"
_ASSIGNMENTS = "texts/shares.json"


@dataclass
class Draft:
    """The folder as it is to be. Files are named by their paths inside it."""

    path: Path
    settings: Settings
    """The study's settings, already upgraded to the current version."""
    changes: dict[str, str | None]
    """The new text of each file, or None to delete it."""

    def read(self, name: str) -> Content | None:
        """None if the file is absent or damaged. A damaged one stays, for its reader to report."""
        with suppress(FileNotFoundError, ValueError, TypeError):
            text = self.changes[name] if name in self.changes else (self.path / name).read_bytes()
            return None if text is None else dict(json.loads(text))
        return None

    def write(self, name: str, content: Content) -> None:
        self.changes[name] = json.dumps(content, indent=1) + "\n"

    def delete(self, name: str) -> None:
        self.changes[name] = None

    def names(self, pattern: str) -> list[str]:
        """The paths that match `pattern` on disk, regardless of the draft's changes."""
        return sorted(path.relative_to(self.path).as_posix() for path in self.path.glob(pattern))


def _record_4(record: Content) -> Content:
    frozen = {"label_epsilon": None, "question": None, "start": "random", "dimensions": None, "encoder_layers": None}
    frozen |= {"class_counts": False, "has_texts": False, "open_sample": 0, "epsilon": 3.0, "delta": 1e-6} | record[
        "frozen"
    ]
    frozen.pop("secure_sum", None)
    no_counts: Content = {"tempered": [], "given": [], "chosen": [], "right": []}
    is_secure = frozen["privacy"] == "secure"
    curve = [
        {"is_estimate": False, "predates_noise": is_secure} | point | {"sums": no_counts | point["sums"]}
        for point in record["curve"]
    ]
    changed = {"frozen": frozen, "training": whole_config(record["training"]), "curve": curve}
    return {"earlier_sizes": {}, "answers": {}, "sums": ""} | record | changed


def _add_history(draft: Draft) -> None:
    """Add to shares.json the items that each annotator may ever have been assigned.

    In version 1, clients remembered the items that were reassigned from them. Those can only have gone to someone who
    was invited after they connected.
    """
    if not (plan := draft.read(_ASSIGNMENTS)):
        return
    later: dict[str, list[str]] = {}
    for entry in AuditLog(draft.path / "audit.jsonl").entries():
        if entry.get("event") == "connected":
            later.setdefault(entry["annotator"], [])
        elif entry.get("event") == "invited":
            for names in later.values():
                names.append(entry["annotator"])
    assigned, opened = {name: each["items"] for name, each in plan["hands"].items()}, set(plan["open_items"])
    reached = {
        name: [item for each in (name, *later.get(name, ())) for item in assigned.get(each, ())] for name in assigned
    }
    history = {name: [item for item in dict.fromkeys(own) if item not in opened] for name, own in reached.items()}
    draft.write(_ASSIGNMENTS, plan | {"history": history})


def _folder_2(draft: Draft) -> Draft:
    """Upgrade a folder to version 2, in which key holders replace pairwise masks."""
    _add_history(draft)
    draft.delete("keys.json")
    runs = {}
    if log := draft.read("sums.json"):
        runs = {number: count for number, count in log["updates"].items() if count}
        draft.write("sums.json", {"version": 1, "updates": runs})
    roster = stored.load(draft.path / _ROSTER, lambda raw: [{"is_helper": False} | each for each in raw["annotators"]])
    draft.write(_ROSTER, {"version": 1, "annotators": roster})

    opened, settings = draft.read("spool/round.json"), draft.settings
    # A linear head used to be solved from sums of another kind.
    has_old_sums = settings.one_visit or (settings.start == "linear" and not draft.names("checkpoints/round-*[1-9]*"))
    spooled = draft.names("spool/*") if settings.privacy == "secure" or has_old_sums else []
    for name in spooled:
        draft.delete(name)
    if opened and opened.keys() >= {"group", "opened_at"}:
        group = opened["group"].partition("_")[0]
        sent = (".masked", ".ready") if settings.privacy == "secure" else ".update"
        nodes = {Path(name).stem.rpartition("-")[2] for name in spooled if name.endswith(sent)}
        resenders = [each["name"] for each in roster if str(each["node"]) in nodes]
        opened |= {"group": group, "labelled_at": opened["opened_at"], "holders": [], "listed": {}, "ready_at": None}
        # A round whose sum may have been opened runs again, with secret randomness.
        opened["run"] = runs.get(group.partition("-")[0].removeprefix("round"), 0)
        opened |= {"resenders": resenders, "restarted_at": time.time() if resenders else 0.0}
        draft.write("spool/round.json", opened | ({"group": sum_group(1)} if draft.settings.one_visit else {}))
    return draft


RECORD_STEPS: Steps[Content] = {1: unchanged, 2: unchanged, 3: _record_4}
"""Upgrades of a checkpoint's record. Also applied on reading, for a read-only study or an older backup."""
FOLDER_STEPS: Steps[Draft] = {1: _folder_2}
"""Upgrades of the folder. There must be one for each of `SETTINGS_STEPS`."""
FOLDER_VERSION = newest(FOLDER_STEPS)


def _rewrite_records(draft: Draft) -> None:
    """Upgrade each checkpoint's record. Early ones lack the sizes of earlier rounds, which the audit log has."""
    closed = (each for each in AuditLog(draft.path / "audit.jsonl").entries() if each.get("event") == "round_closed")
    sizes = {each["round"]: len(each["members"]) for each in closed if each.get("round") and "members" in each}
    for name in draft.names("checkpoints/round-*/record.json"):
        record = draft.read(name) or {}
        version, checksum = record.pop("version", None), record.pop("checksum", None)
        if version in range(1, newest(RECORD_STEPS)) and checksum == digest(record):
            record = upgraded(record, version, RECORD_STEPS)
            logged = {str(number): size for number, size in sizes.items() if number < record["round"]}
            record["earlier_sizes"] = logged | record["earlier_sizes"]
            draft.write(name, {"version": newest(RECORD_STEPS), **record, "checksum": digest(record)})


def _renew_fingerprints(draft: Draft, identity: Content) -> None:
    """Update the roster's fingerprints of the terms, so that a kit that matched the study still does."""
    if identity["pin"] and (roster := draft.read(_ROSTER)):
        terms = Terms.of(identity["id"], draft.settings, build(ModelPin, identity["pin"]))
        earlier = earlier_fingerprints(terms)
        for entry in roster["annotators"]:
            entry["terms"] = terms.fingerprint if entry["terms"] in earlier else entry["terms"]
        draft.write(_ROSTER, roster)


def folder_version(path: Path) -> int:
    """The folder's format version. A damaged study.json counts as current, and its own reader reports it."""
    try:
        return stored.load_versioned(path / _IDENTITY, lambda _, version: version, FOLDER_VERSION)
    except stored.Damaged:
        return FOLDER_VERSION


def upgraded_settings(path: Path, version: int) -> Settings:
    with naming(path / _SETTINGS):
        values = with_defaults(read_values(path / _SETTINGS))
        return settings_from(upgraded(values, version, SETTINGS_STEPS))


def _changes(path: Path, version: int) -> Iterator[tuple[str, str | None]]:
    """Yield each file's new text, or None to delete it.

    study.json comes first: once it is written, an earlier FLEAD refuses the study, and the journal must be finished.
    """
    identity = stored.load(path / _IDENTITY, lambda raw: {key: raw[key] for key in ("id", "asked", "pin")}, version)
    draft = Draft(path, upgraded_settings(path, version), {})
    draft.write(_IDENTITY, {"version": FOLDER_VERSION, **identity})
    yield from draft.changes.items()
    # Keep the old study.yaml, which has the operator's own comments.
    yield f"study.v{version}.yaml", (path / _SETTINGS).read_text(encoding="utf-8", errors="replace")
    yield _SETTINGS, render(draft.settings)
    draft = upgraded(draft, version, FOLDER_STEPS)
    _rewrite_records(draft)
    _renew_fingerprints(draft, identity)
    yield from draft.changes.items()


def _finish_journal(path: Path) -> None:
    for name, text in stored.load(path / _JOURNAL, lambda raw: dict(raw["changes"])).items():
        if text is None:
            (path / name).unlink(missing_ok=True)
            sync_folder((path / name).parent)
        else:
            write_file(path / name, text.encode())
    (path / _JOURNAL).unlink()
    sync_folder(path)


def upgrade(path: Path) -> None:
    """Does nothing to a folder that is up to date, or that cannot be written to."""

    def is_due() -> bool:
        return folder_version(path) < FOLDER_VERSION or (path / _JOURNAL).exists()

    if not is_due() or not os.access(path, os.W_OK):
        return
    with exclusive(path / "edit.lock", f"Another command is changing {path}. Let it end first.", patience=600):
        if not is_due():
            return
        refusal = (
            f"A server of an earlier FLEAD is running on {path}. Stop it, and run this again: that upgrades the study."
        )
        with exclusive(path / "server.lock", refusal):
            if _is_begun(path):
                _finish_journal(path)
            if (version := folder_version(path)) < FOLDER_VERSION:
                stored.store(path / _JOURNAL, {"from": version, "changes": dict(_changes(path, version))})
                _finish_journal(path)


def _is_begun(path: Path) -> bool:
    """Whether an interrupted upgrade has changed any file.

    If not, its journal may be out of date, since an earlier FLEAD could still have run the study.
    """
    journal = path / _JOURNAL
    return journal.exists() and stored.load(journal, lambda raw: int(raw["from"])) != folder_version(path)
