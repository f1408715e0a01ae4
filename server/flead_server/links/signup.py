"""`flead signup`: one address at which anybody may sign up, until the texts have their votes or a cap is reached."""

import math
from dataclasses import dataclass
from secrets import token_urlsafe

from flead_common.errors import UserError
from flead_common.study.settings import FEWEST_IN_A_SUM, MOST_ANNOTATORS
from flead_server.events import Kind
from flead_server.membership.administration import editing, require_links
from flead_server.membership.rollback import require_none_pending
from flead_server.storage.audit_log import AuditLog
from flead_server.storage.folder import StudyFolder
from flead_server.storage.identity import settle_terms
from flead_server.storage.link_records import SignupTerms, read_link_records, token_hash
from flead_server.storage.opened_sums import SumHistory, read_sums
from flead_server.texts.assignments import plan_summary
from flead_server.texts.files import TextFiles, item_count

_SPARE = 10


@dataclass(frozen=True)
class OpenedSignup:
    url: str
    needed: int
    """About how many more people must send, for each text to have `overlap` votes."""
    cap: int
    """The most sign-ups that the study takes, counting those that it has, and those who never send."""


def open_signup(folder: StudyFolder, cap: int | None = None) -> OpenedSignup:
    """Open sign-ups, or change their `cap`. By default it allows for twice as many people as are needed.

    Each call gives a new address, since only its hash is stored. The earlier ones work too.
    """
    settings, key = folder.settings(), token_urlsafe(16)
    with editing(folder):
        require_none_pending(folder)
        require_links(folder, settings)
        settle_terms(folder, settings)
        if settings.overlap is None:
            raise UserError("overlap: sign-ups need it, to know how many votes a text needs. Set it in study.yaml.")
        if cap is not None and not 0 <= cap <= MOST_ANNOTATORS:
            raise UserError(f"--cap: {cap} is not allowed. Use a whole number from 0 to {MOST_ANNOTATORS}.")
        history, signups = SumHistory(read_sums(folder)), [each for each in read_link_records(folder) if each.is_signup]
        files = TextFiles(folder)
        plan = plan_summary(files, settings, must_deal=True)
        items = item_count(files) - len({*plan.open_items, *plan.removed})
        missing = items * settings.overlap - sum(history.answers[each.name] for each in signups)
        needed = max(FEWEST_IN_A_SUM, math.ceil(missing / max(1, min(settings.items_each, items))))
        cap = min(len(signups) + 2 * needed + _SPARE, MOST_ANNOTATORS) if cap is None else cap
        SignupTerms((*SignupTerms.read(folder).keys, token_hash(key)), cap, len(history.sums)).write(folder)
        AuditLog(folder.audit).note(Kind.SIGNUP_OPENED, cap=cap)
    return OpenedSignup(f"{settings.link_url}?signup={key}", needed, cap)
