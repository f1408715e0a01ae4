"""`flead simulate`: from a pooled file to the model that a study of its annotators would export."""

import tempfile
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from flead_common.errors import UserError
from flead_common.study.presets import Values
from flead_common.tables import ReadReport
from flead_common.tables.phrases import counted
from flead_lab.evaluation.results import Point
from flead_lab.files import Labels, read_for
from flead_lab.simulation.federation import Clients, Federation, deal_votes
from flead_lab.simulation.runtime import Hardware, Runtime, StageProgress, quietly
from flead_lab.simulation.settings import settings_for
from flead_server.events import Events, Kind
from flead_server.export.model_folder import check_target, export
from flead_server.storage.checkpoints import Checkpoints
from flead_server.storage.folder import StudyFolder
from flead_server.storage.identity import Identity
from flead_server.storage.study_file import render


@dataclass(frozen=True)
class Simulated:
    """What `simulate` returns."""

    method: str
    """'flead', or 'fl-random' where the votes were dealt out."""
    annotators: int
    """How many of them trained in some round."""
    round: int
    """The one that was exported."""
    reason: str
    checkpoint: str
    """The SHA-256 of the last round's weights, as `flead status` gives it."""
    curve: tuple[Point, ...] = field(repr=False)
    reading: ReadReport = field(repr=False, compare=False)


def simulate(
    pooled: Labels,
    out: Path | str,
    settings: Values | None = None,
    *,
    clients: int | None = None,
    force: bool = False,
    hardware: Hardware | None = None,
    progress: StageProgress = quietly,
    say: Callable[[str], None] = quietly,
) -> Simulated:
    """Run a study of a file's annotators in this process, and export its model.

    Args:
        pooled: Every annotator's labels: anything that `read` takes or returns.
        out: A new folder for the model.
        settings: Keys of `study.yaml`, and `preset`.
        clients: Deal the votes out at random to this many clients (FL-random). Anonymous votes are always dealt.
        force: Replace an earlier export in `out`.
        hardware: The device, the threads and the cache's folder.
        progress: Is called with a stage's name, the amount done and the total.
        say: Is called with a line of text for each score.
    """
    pooled = read_for(settings or {}, pooled)
    study = settings_for(settings or {}, pooled.labels, [item.texts for item in pooled.items])
    check_target(out := Path(out), force)
    labels: Clients = {name: pooled.examples(name) for name in pooled.annotations}
    if is_dealt := bool(clients or pooled.is_anonymous):
        labels = deal_votes((vote for votes in labels.values() for vote in votes), clients or len(labels), study.seed)
    if len(labels) < study.min_annotators:
        raise UserError(
            f"There are the labels of {counted(len(labels), 'annotator')}, and min_annotators is "
            f"{study.min_annotators}. Lower it, or name the annotators with --annotator-column, or with one "
            "--label-column for each."
        )
    events = Events(lambda event: say(event.text) if event.kind == Kind.SCORED else None)
    with tempfile.TemporaryDirectory(prefix="flead-") as name, closing(Runtime(hardware or Hardware())) as runtime:
        folder = StudyFolder(Path(name))
        folder.study_yaml.write_text(render(study), encoding="utf-8")
        Identity("lab", pin=runtime.pin(study)).write(folder)
        last = Federation(labels, study, runtime, progress).run(Checkpoints(folder.checkpoints), events)
        runtime.close()
        exported = export(folder, out, "best", None, say, force=force)
    curve = tuple(Point(point.round, point.sums.cross_entropy, point.sums.accuracy) for point in last.record.curve)
    method, took_part = "fl-random" if is_dealt else "flead", len(last.record.first_rounds)
    return Simulated(method, took_part, exported.round, exported.reason, last.hash, curve, pooled.account)
