"""'flead close': who would be left out if the open round stopped waiting, and the file that tells it to stop."""

import time
from dataclasses import dataclass

from flead_common.errors import UserError
from flead_common.protocol.codes import State
from flead_common.tables.phrases import counted
from flead_server.coordination.state import RoundState
from flead_server.events import Kind
from flead_server.membership.administration import editing
from flead_server.monitoring.cautions import few_of
from flead_server.monitoring.live import Live, settings_in_force
from flead_server.monitoring.standings import Standings
from flead_server.storage.audit_log import AuditLog
from flead_server.storage.checkpoints import Checkpoints
from flead_server.storage.folder import StudyFolder
from flead_server.storage.spool import Spool


@dataclass(frozen=True)
class Closing:
    """Whose answers a round has when it stops waiting, and whose it lacks."""

    round: int
    is_final: bool
    """It is the scoring of the final model that stops waiting."""
    included: list[str]
    left_out: list[str]
    holders: list[str]
    """The key holders who have yet to open the sum. One who is in the round sends their own update as they do."""
    quorum: int


def _open_round(folder: StudyFolder) -> RoundState:
    settings, record = settings_in_force(folder, folder.settings()), Checkpoints(folder.checkpoints).newest_record()
    # A round can be closed while the server is down, so it is read as a running server would find it.
    state = Standings(folder, settings, record, Live(State.TRAINING)).state
    if state is None:
        raise UserError("No round is open, so there is none to close. 'flead status' says what the study waits for.")
    if state.removing:
        raise UserError(
            f"The study waits for {few_of(sorted(state.removing))} to take a withdrawn annotator's answers out, and "
            "cannot go on without that. See 'flead status'."
        )
    if state.is_idle:
        late = f" Late uploads are opened once {settings.fewest_in_a_sum} have come, and no sooner." * bool(
            state.counted
        )
        raise UserError(f"The study is finished, so it waits for nobody.{late} See 'flead status'.")
    subject = "The open sum" if settings.one_visit else f"Round {state.number}"
    if not state.is_final and len(state.counted) < settings.fewest_in_a_sum:
        raise UserError(
            f"{subject} has {counted(len(state.counted), 'update')}, and cannot close with fewer than "
            f"{settings.fewest_in_a_sum}. Wait for more; 'flead status' says whom to ask."
        )
    if not state.is_final and state.awaited_holders:
        what = "it" if settings.one_visit else "its sum"
        raise UserError(
            f"{subject} waits only for {few_of(sorted(state.unopened))} to open {what}, and "
            "cannot close without that. 'flead status' says how to replace a key holder."
        )
    return state


def _closing(state: RoundState) -> Closing:
    coming = set() if state.is_final else (state.unopened & state.members) - state.answers.keys()
    demand = state.conditions.demand
    left_out = sorted((state.expected if demand else state.members) - state.counted - coming)
    quorum = state.quorum if demand and demand.has_model else state.policy.quorum(state.conditions.invited)
    return Closing(state.number, state.is_final, sorted(state.counted), left_out, sorted(state.unopened), quorum)


def preview_closing(folder: StudyFolder) -> Closing:
    """What `close_round` would do now. Raises `UserError` if the round cannot be closed."""
    return _closing(_open_round(folder))


def close_round(folder: StudyFolder, expected: int | None = None) -> Closing:
    """Tell the open round to stop waiting. `expected` is the round that the operator agreed to close."""
    with editing(folder):
        state = _open_round(folder)
        if expected not in (None, state.number):
            raise UserError(f"Round {expected} has closed by itself meanwhile, so nothing was changed.")
        Spool(folder.spool).close_round(state.round.group, time.time())
        AuditLog(folder.audit).note(Kind.CUT_SHORT, round=state.number, is_final=state.is_final)
    return _closing(state)
