"""The HTTP routes of links, and their limits. They are served in plain HTTP, behind the operator's proxy."""

import json
import time
from collections import OrderedDict
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import NamedTuple, TypeVar

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from flead_common import web
from flead_common.errors import UserError
from flead_common.page.assets import HEADERS, asset_routes
from flead_common.study import records
from flead_server.events import Events, Kind
from flead_server.links.senders import LinkSenders
from flead_server.links.service import SMALL_BODY, Consent, LinkService, Signup, Upload
from flead_server.storage.identity import settle_terms
from flead_server.storage.link_records import LinkRecord

T = TypeVar("T")
BURST = 60.0
"""A caller may use this many seconds' worth of requests at once."""
_RETRY_AFTER = 60.0
_REMEMBERED = 100_000


class RateLimit:
    """A leaky bucket for each caller. Those not heard from for longest are forgotten, so memory is bounded."""

    def __init__(self) -> None:
        self._busy_until: OrderedDict[object, float] = OrderedDict()

    def charge(self, caller: object, seconds: float) -> None:
        now = time.monotonic()
        if (busy_until := max(now, self._busy_until.get(caller, now)) + seconds) > now + BURST:
            raise HTTPException(429, "There were too many requests. Wait a minute.", {"Retry-After": "10"})
        self._busy_until[caller] = busy_until
        self._busy_until.move_to_end(caller)
        if len(self._busy_until) > _REMEMBERED:
            self._busy_until.popitem(last=False)


class _Asked(NamedTuple):
    query: Mapping[str, str]
    body: bytes

    def read(self, kind: type[T]) -> T:
        try:
            return records.load(kind, json.loads(self.body))
        except (ValueError, RecursionError):
            raise HTTPException(400, "The request was not understood. Reload the page.") from None

    @property
    def start(self) -> int:
        return int(text) if (text := self.query.get("start", "")).isdecimal() and len(text) < 10 else 0


_OF_A_PERSON: Mapping[str, tuple[float, Callable[[LinkService, LinkRecord, _Asked], object]]] = {
    "GET terms": (0.2, lambda service, person, _: service.terms(person)),
    "GET state": (0.2, lambda service, person, _: service.state(person)),
    "GET items": (0.2, lambda service, person, asked: service.items(person, asked.start)),
    "GET instruction": (1, lambda service, person, _: service.instruction(person)),
    "POST consent": (1, lambda service, person, asked: service.consent(person, asked.read(Consent))),
    "POST upload": (2, lambda service, person, asked: service.upload(person, asked.read(Upload))),
    "POST leave": (2, lambda service, person, _: service.leave(person)),
}
"""Each route's cost in the rate limit, and its handler."""
_OF_A_NEWCOMER: Mapping[str, tuple[float, Callable[[LinkService, _Asked], object]]] = {
    "GET terms": (0.2, lambda service, _: service.terms(None)),
    "POST signup": (0.5, lambda service, asked: service.sign_up(asked.read(Signup))),
}
"""For the key in a sign-up address. These are limited by network address, which a whole class may share."""


class LinkRoutes:
    def __init__(self, senders: LinkSenders, service: LinkService, events: Events) -> None:
        self._senders, self._service, self._events, self._limit = senders, service, events, RateLimit()

    def _handler(self, name: str, token: str, address: str) -> Callable[[_Asked], object]:
        """Authenticate the caller and charge them, before any of their request's body is read."""
        service = self._service
        with self._senders.lock:
            if name in _OF_A_PERSON and (person := service.person(token)):
                self._limit.charge(person.node, _OF_A_PERSON[name][0])
                return lambda asked: _OF_A_PERSON[name][1](service, service.person(token) or person, asked)
            is_newcomer = name in _OF_A_NEWCOMER and service.is_signup_key(token)
            self._limit.charge((address, is_newcomer), _OF_A_NEWCOMER[name][0] if is_newcomer else 1)
        if not is_newcomer:
            raise HTTPException(401, "This link is not known. Check that you have all of it, or ask for a new one.")
        return lambda asked: _OF_A_NEWCOMER[name][1](service, asked)

    def _reply(self, handler: Callable[[_Asked], object], asked: _Asked) -> Response:
        with self._senders.lock:
            reply = handler(asked)
        return Response(json.dumps(reply), media_type="application/json")

    def route(self, name: str) -> Route:
        async def answer(request: Request) -> Response:
            token = request.headers.get("authorization", "").removeprefix("Bearer ")
            # The proxy appends the address that it sees. Anything before that is the caller's own claim.
            address = request.headers.get("x-forwarded-for", "").rpartition(",")[2].strip()[:64]
            handler = await run_in_threadpool(self._handler, name, token, address)
            body, largest = bytearray(), self._service.largest_upload if name == "POST upload" else SMALL_BODY
            async for chunk in request.stream():
                if len(body := body + chunk) > largest:
                    raise HTTPException(413, f"The request is over the limit of {largest:,} bytes.")
            return await run_in_threadpool(self._reply, handler, _Asked(request.query_params, bytes(body)))

        async def endpoint(request: Request) -> Response:
            try:
                return await answer(request)
            except ClientDisconnect:
                raise HTTPException(400, "The request was cut short.") from None
            except (OSError, UserError) as error:
                self._events.warn(f"A request from a link could not be answered: {error}")
                raise HTTPException(
                    503, "The study's server has a problem. Your work is kept in this browser."
                ) from None

        method, path = name.split()
        return Route(f"/api/{path}", endpoint, methods=[method])


class LinkServer:
    """Serves the page and its routes on `web_bind`, from when the study has its first link or sign-up address."""

    def __init__(self, senders: LinkSenders, events: Events) -> None:
        self._senders, self._events, self._open = senders, events, ExitStack()
        self.is_up, self._retry_at = False, 0.0

    def follow(self) -> None:
        """Open the port if it is time to. Call it at every poll."""
        folder, settings = self._senders.folder, self._senders.settings
        if self.is_up or time.monotonic() < self._retry_at or not folder.links.exists():
            return None
        service = LinkService(self._senders, settle_terms(folder, settings), self._events)
        api = map(LinkRoutes(self._senders, service, self._events).route, {**_OF_A_PERSON, **_OF_A_NEWCOMER})
        app = GZipMiddleware(Starlette(routes=[*asset_routes("link"), *api]), compresslevel=3)
        try:
            port = self._open.enter_context(web.listening_socket(settings.web_bind.host, settings.web_bind.port))
        except OSError as error:
            self._retry_at = time.monotonic() + _RETRY_AFTER
            remedy = "Set web_bind in study.yaml to a free port."
            return self._events.warn(f"Links do not work, since {settings.web_bind} fails: {error.strerror}. {remedy}")
        self._open.enter_context(web.serving(port, web.with_headers(app, HEADERS)))
        self.is_up = True
        text = f"Links are answered on {settings.web_bind}, for {settings.link_url}"
        return self._events.emit(Kind.LINKS_SERVED, text, bind=str(settings.web_bind))

    def close(self) -> None:
        self._open.close()
