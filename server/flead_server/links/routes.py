"""The HTTP routes of links, and their limits. They are served in plain HTTP, behind the operator's proxy."""

import json
import time
from collections import OrderedDict
from collections.abc import Callable
from contextlib import ExitStack
from typing import NamedTuple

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
from flead_server.links.service import NEWCOMER, SMALL_BODY, Consent, LinkService, Page, Reply, Signup, Upload
from flead_server.storage.identity import settle_terms
from flead_server.storage.link_records import LinkRecord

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


class _Route(NamedTuple):
    cost: float
    """In seconds of the rate limit."""
    reply: Callable[..., Reply]
    """A method of `LinkService`. It is given the caller, and the request's `content` if it has any."""
    content: type | None = None


_ROUTES = {
    "GET terms": _Route(0.2, LinkService.terms),
    "GET state": _Route(0.2, LinkService.state),
    "GET items": _Route(0.2, LinkService.items, Page),
    "GET instruction": _Route(1, LinkService.instruction),
    "POST signup": _Route(0.5, LinkService.sign_up, Signup),
    "POST consent": _Route(1, LinkService.consent, Consent),
    "POST upload": _Route(2, LinkService.upload, Upload),
    "POST leave": _Route(2, LinkService.leave),
}


def _endpoint(name: str, service: LinkService, limit: RateLimit, events: Events) -> Route:
    route, (method, path) = _ROUTES[name], name.split()

    def admitted(token: str, address: str) -> LinkRecord:
        """Authenticate the caller and charge them, before any of their request's body is read."""
        with service.lock:
            person = service.person(token)
            if not person or (path != "terms" and (path == "signup") != (person is NEWCOMER)):
                limit.charge(("unknown", address), 1)
                raise HTTPException(401, "This link is not known. Check that you have all of it, or ask for a new one.")
            # Newcomers are limited by their network address, which a whole class may share.
            limit.charge(address if person is NEWCOMER else person.node, route.cost)
            return person

    def reply(token: str, person: LinkRecord, request: Request, body: bytearray) -> Response:
        try:
            raw = json.loads(body) if route.content and method == "POST" else dict(request.query_params)
            content: list[object] = [records.load(route.content, raw)] if route.content else []
        except (ValueError, RecursionError):
            raise HTTPException(400, "The request was not understood. Reload the page.") from None
        with service.lock:
            # Their record may have changed while the body came.
            answer = route.reply(service, service.person(token) or person, *content)
        return Response(json.dumps(answer), media_type="application/json")

    async def endpoint(request: Request) -> Response:
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        # The proxy appends the address that it sees. Anything before that is the caller's own claim.
        address = request.headers.get("x-forwarded-for", "").rpartition(",")[2].strip()[:64]
        body, largest = bytearray(), service.largest_upload if path == "upload" else SMALL_BODY
        try:
            person = await run_in_threadpool(admitted, token, address)
            async for chunk in request.stream():
                body += chunk
                if len(body) > largest:
                    raise HTTPException(413, f"The request is over the limit of {largest:,} bytes.")
            return await run_in_threadpool(reply, token, person, request, body)
        except ClientDisconnect:
            raise HTTPException(400, "The request was cut short.") from None
        except (OSError, UserError) as error:
            events.warn(f"A request from a link could not be answered: {error}")
            raise HTTPException(503, "The study's server has a problem. Your work is kept in this browser.") from None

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
        service, limit = LinkService(self._senders, settle_terms(folder, settings), self._events), RateLimit()
        api = [_endpoint(name, service, limit, self._events) for name in _ROUTES]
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
