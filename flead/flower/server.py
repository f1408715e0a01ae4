"""The round loop as a stock `ServerApp`. It keeps an ordinary study folder, for `flead status` and `flead export`."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from flwr.app import Context, Message, MessageType, RecordDict
from flwr.serverapp import Grid, ServerApp

from flead.flower.bridge import INTRODUCTION, in_memory
from flead.terminal.server_log import TextLog
from flead.terminal.text import warn
from flead_common.errors import FleadError, UserError
from flead_common.locks import exclusive
from flead_common.protocol.codes import Outcome, Refused
from flead_common.protocol.messages import Answer, Instruction
from flead_common.study.settings import Settings
from flead_common.tables.phrases import some_of
from flead_server.coordination.policy import RoundPolicy
from flead_server.events import Events, Kind
from flead_server.membership.consent import ConsentGate
from flead_server.membership.roster import Roster
from flead_server.rounds.coordinator import RoundCoordinator
from flead_server.rounds.direct import DirectTransport
from flead_server.rounds.startup import algorithm_of, prepare_folder, starting_point
from flead_server.server_state import ServerState
from flead_server.storage.audit_log import AuditLog
from flead_server.storage.folder import StudyFolder
from flead_server.withdrawal.erasure import finish_pending

app = ServerApp()


@dataclass
class _Nodes:
    grid: Grid
    settings: Settings
    events: Events
    roster: Roster
    consent: ConsentGate
    by_name: dict[str, int] = field(default_factory=dict)
    agreed_to: dict[str, str] = field(default_factory=dict)

    def meet(self, invited: Sequence[str], terms: str) -> None:
        """Waits until every annotator has a node or, past the deadline, a quorum of them."""
        policy, met, told = RoundPolicy(self.settings), set[int](), list[str]()
        due = policy.due(time.time())
        while True:
            met.update(new := set(self.grid.get_node_ids()) - met)
            if new:
                self._ask_who(new, invited, terms)
            absent = [name for name in invited if name not in self.by_name]
            if absent and absent != told and not new:
                told = absent
                self.events.emit(Kind.WAITING, f"Waiting for the nodes of {some_of(absent)}.")
            if not absent or (due is not None and time.time() >= due and len(self.by_name) >= policy.quorum(invited)):
                return
            time.sleep(0.2)

    def _ask_who(self, new: set[int], invited: Sequence[str], terms: str) -> None:
        for reply in self.grid.send_and_receive([Message(RecordDict(), node, MessageType.QUERY) for node in new]):
            said, node = (
                reply.content.get(INTRODUCTION) if reply.has_content() else None,
                reply.metadata.src_node_id,
            )
            if said and said.get("name") in invited and said.get("terms") == terms:
                self.by_name.setdefault(name := str(said["name"]), node)
                self.agreed_to.setdefault(name, str(said.get("agreed_to", "")))
            else:
                self.events.warn(f"Node {node} has no kit that is valid for this study, and is left out.")

    def _require_consent(self, names: Sequence[str]) -> None:
        for name in names:
            try:
                self.consent.require(self.roster.everyone()[name], self.agreed_to[name])
            except Refused:
                raise UserError(
                    f"{name} has not agreed to the present consent form, and a node cannot fetch it. Make new kits "
                    "with 'flead invite --renew', and start the run again."
                ) from None

    def ask(self, asked: Instruction, names: Sequence[str]) -> Iterator[Answer]:
        self._require_consent(names)
        nodes = [self.by_name[name] for name in names]
        content = in_memory(asked.content())
        messages = [Message(content, node, asked.kind, group_id=asked.group) for node in nodes]
        replies = self.grid.send_and_receive(messages, timeout=self.settings.deadline)
        self._require_consent(names)
        answers = {reply.metadata.src_node_id: Answer.read(reply) for reply in replies}
        for name, node in zip(names, nodes, strict=True):
            if not (answer := answers.get(node, Answer(Outcome.LATE))).outcome.is_accepted:
                self.events.warn(f"No update from {name}: {answer.outcome.meaning}.")
            yield answer


def _serve(grid: Grid, folder: StudyFolder) -> None:
    settings, events = folder.settings(), Events(TextLog(), AuditLog(folder.audit).record)
    if settings.privacy != "plain":
        raise UserError(
            f"{folder.study_yaml}: the Flower App runs plain studies only. Set privacy: plain before you invite "
            "anyone, or use 'flead server'."
        )
    with exclusive(folder.server_lock, f"A server is already running on {folder.path}. Stop it first."):
        terms, roster = prepare_folder(folder, settings), Roster(folder.roster)
        nodes = _Nodes(grid, settings, events, roster, ConsentGate(folder, events))
        list(finish_pending(folder, settings))
        nodes.meet(list(roster.invited()), terms.fingerprint)
        coordinator = RoundCoordinator(
            DirectTransport(settings, list(nodes.by_name), nodes.ask), ServerState(events), events
        )
        algorithm_of(folder, settings, terms, coordinator).run(starting_point(folder, settings, terms, events))


@app.main()
def main(grid: Grid, context: Context) -> None:
    try:
        if not (path := Path(str(context.run_config.get("study", "")))).is_absolute():
            raise UserError("Name the study's folder by its whole path: --run-config \"study='/path/to/study'\".")
        _serve(grid, StudyFolder(path))
    except FleadError as error:
        warn(f"Error: {error}")
        raise
