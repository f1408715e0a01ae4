"""What the monitoring port answers, and who may read it."""

import base64
import json
import os
import secrets
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from prometheus_client import CollectorRegistry
from prometheus_client.exposition import choose_encoder
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from flead_common.errors import FleadError, UserError
from flead_common.files import write_file
from flead_common.study.addresses import Address
from flead_common.study.settings import Settings
from flead_common.web import with_headers
from flead_server.monitoring import wording
from flead_server.monitoring.recent import Recent
from flead_server.monitoring.standings import AnnotatorStatus, Standing
from flead_server.monitoring.status import Status
from flead_server.storage.folder import StudyFolder

TOKEN_VARIABLE = "FLEAD_MONITOR_TOKEN"
TOKEN_FILE_VARIABLE = "FLEAD_MONITOR_TOKEN_FILE"
SHORTEST_TOKEN = 16
_MOST_ROWS = {Standing.STUCK: 20, Standing.ABSENT: 40, Standing.WORKING: 40, Standing.LABELLING: 40}


@dataclass(frozen=True)
class Token:
    secret: str
    source: str
    """Where the operator finds it."""

    def __post_init__(self) -> None:
        if len(self.secret) < SHORTEST_TOKEN or not all("!" <= sign <= "~" for sign in self.secret):
            raise UserError(
                f"{self.source}: a token needs at least {SHORTEST_TOKEN} ASCII characters and no spaces. Make one with "
                "'openssl rand -hex 24'."
            )

    @classmethod
    def read(cls, path: Path) -> "Token":
        return cls(path.read_text(encoding="utf-8-sig", errors="replace").strip(), str(path))

    def admits(self, authorization: str) -> bool:
        """Prometheus sends it as a bearer token. A browser sends it as a password, so that it is in no URL."""
        scheme, _, value = authorization.partition(" ")
        offered = b""
        with suppress(ValueError):
            if scheme.lower() == "bearer":
                offered = value.strip().encode()
            elif scheme.lower() == "basic":
                offered = base64.b64decode(value).partition(b":")[2]
        return secrets.compare_digest(offered, self.secret.encode())


def write_token(path: Path, *, private: bool = True) -> None:
    write_file(path, secrets.token_urlsafe(24).encode() + b"\n", private=private)


def required_token(folder: StudyFolder, address: Address | None) -> Token | None:
    """One that the operator gives counts on loopback too, as a shared machine or a reverse proxy needs."""
    if given := os.environ.get(TOKEN_VARIABLE):
        return Token(given.strip(), TOKEN_VARIABLE)
    if named := os.environ.get(TOKEN_FILE_VARIABLE):
        return Token.read(Path(named))
    if address is None or address.is_loopback:
        return None
    path = folder.certs / "monitor.token"
    if not path.exists():
        write_token(path)
    return Token.read(path)


def names_loopback(host_header: str) -> bool:
    """A web site can point its own name at 127.0.0.1 and have the operator's browser read the page. Its name shows."""
    try:
        return Address(urlsplit(f"//{host_header}").hostname or "", 0).is_loopback
    except ValueError:
        return False


def page_data(settings: Settings, status: Status, events: list[Recent], find: str | None) -> dict[str, Any]:
    """The JSON that the port gives: the study's `status` with its sentences, and the recent `events`.

    If `find` is None it lists everyone, for scripts. Otherwise it is what the live page draws: counts, and for each
    standing the first few annotators whose names contain `find`.
    """
    now, everyone, model = time.time(), status.annotators, Path(settings.model)
    data = {
        **vars(status),
        "now": now,
        "headline": wording.headline(status, now),
        "advice": " ".join(wording.advice(status, now)),
        "holders_line": wording.holders_line(status),
        "in_model_line": f"{wording.signups_line(status)} {wording.in_model_line(status)}".strip(),
        "bound_line": wording.bound_line(status),
        "quality_notes": status.quality.notes if status.quality else [],
        "address": str(settings.address),
        "model": model.name if model.is_absolute() else settings.model,
        "labels": settings.labels,
        "events": events,
    }
    if find is None:
        return data

    def row(each: AnnotatorStatus) -> dict[str, Any]:
        notes = {"part": wording.activity(each, status), "in_model_words": wording.in_model_note(each, status)}
        return {**vars(each), **notes, "silence": wording.silence(each, now)}

    def first_rows(standing: Standing, part: str) -> dict[str, Any]:
        found = [each for each in status.having(standing) if part in each.name.casefold()]
        return {"count": len(found), "rows": list(map(row, found[: _MOST_ROWS.get(standing, 16)]))}

    return data | {
        "annotators": [],
        "counts": {
            "invited": len(everyone),
            "online": sum(each.online for each in everyone),
            "members": len(wording.members(status)),
            "assigned": sum(each.assigned or 0 for each in everyone),
            "labelled": sum(each.labelled or 0 for each in everyone),
        },
        "standings": {standing: first_rows(standing, find.casefold()) for standing in Standing},
        "groups": [{"name": each.name, "line": wording.group_line(each)} for each in status.groups],
    }


Handler = Callable[[Request], Response]
_HEADERS = {
    # Even if a name were ever taken for markup, it could run no script and load nothing.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_PAGE = Path(__file__).with_name("page")
# Windows takes media types from its registry, which often has them wrong.
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


def _refusal(request: Request, token: Token | None) -> Response | None:
    if token and not token.admits(request.headers.get("authorization", "")):
        text = "This needs the monitoring token: as a bearer token, or as the password with any user name.\n"
        return PlainTextResponse(text, 401, {"WWW-Authenticate": 'Basic realm="FLEAD"'})
    if not token and not names_loopback(request.headers.get("host", "")):
        return PlainTextResponse("Use localhost as the host's name, or give the server a monitoring token.\n", 403)
    return None


def _guarded(path: str, answer: Handler, token: Token | None) -> Route:
    def endpoint(request: Request) -> Response:
        try:
            return _refusal(request, token) or answer(request)
        except (FleadError, OSError) as error:
            return PlainTextResponse(f"{error}\n", 503)

    return Route(path, endpoint)


def _probe(is_well: Callable[[], bool]) -> Callable[[Request], Awaitable[Response]]:
    """It runs on the event loop, so readers of the page who wait for a slow disk cannot hold it up."""

    async def endpoint(_: Request) -> Response:
        return PlainTextResponse("ok\n") if is_well() else PlainTextResponse("not ready\n", 503)

    return endpoint


def _asset(file: Path) -> Handler:
    content = file.read_bytes()
    return lambda _: Response(content, media_type=_MEDIA_TYPES[file.suffix])


def _json(data: dict[str, Any]) -> Response:
    return Response(json.dumps(data, default=vars, allow_nan=False), media_type="application/json")


def application(
    registry: CollectorRegistry,
    page: Callable[[str | None], dict[str, Any]],
    is_ready: Callable[[], bool],
    token: Token | None,
) -> ASGIApp:
    """The routes of the monitoring port.

    Args:
        registry: The metrics.
        page: Gives `page_data` for a value of `find`.
        is_ready: Whether the server listens for annotators.
        token: What every route but the two health checks asks for. With None, they answer only to loopback names.
    """

    def metrics(request: Request) -> Response:
        encode, content_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(registry), headers={"Content-Type": content_type})

    answers: dict[str, Handler] = {
        "/metrics": metrics,
        "/status.json": lambda _: _json(page(None)),
        "/page.json": lambda request: _json(page(request.query_params.get("find", ""))),
        "/": _asset(_PAGE / "index.html"),
        **{f"/{file.name}": _asset(file) for file in _PAGE.iterdir() if file.suffix in _MEDIA_TYPES},
    }
    probes = [Route("/healthz", _probe(lambda: True)), Route("/readyz", _probe(is_ready))]
    routes = [*probes, *(_guarded(path, answer, token) for path, answer in answers.items())]
    return with_headers(Starlette(routes=routes), _HEADERS)
