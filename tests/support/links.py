"""A study with links, and a sender who speaks their routes as the page's upload.js does."""

import base64
import json
import secrets
from http.client import HTTPConnection
from urllib.parse import urlsplit

import numpy as np

from flead_common.one_visit.sums import QUERY_SIZE, SumLayout
from flead_common.secure.masking import SEED_SIZE, WORD, add_mask, seal, to_words
from flead_common.study.label_types import label_set, label_type
from flead_common.study.tasks import DEFAULT_TASK, MULTI_LABEL
from flead_common.texts.tally import Ballot
from flead_server.texts import vectors
from tests.support.processes import free_port, wait_until
from tests.support.served import Served


def link_study(new_study, model, servers, monkeypatch, rows, **settings):
    """A served one-visit study of `rows`, whose helper has registered. `servers` is an ExitStack."""
    monkeypatch.setattr(vectors.Reader, "is_done", lambda self: self._vectors.progress() is None)
    study = new_study(model, **{"has_texts": True, "web_bind": f"127.0.0.1:{free_port()}", **settings})
    served = Served(study.start_from_model().invite("hal", helper=True), servers)
    served.add(rows)
    served.serve()
    return served


class Refusal(Exception):
    """Its arguments are the HTTP status and the text."""


def masked(words, holder_keys, context):
    seeds = [secrets.token_bytes(SEED_SIZE) for _ in holder_keys]
    for seed in seeds:
        add_mask(words, seed)
    sealed = [seal(seed, key, context.encode()).hex() for seed, key in zip(seeds, holder_keys, strict=True)]
    return {"sealed": sealed, "words": words.tobytes().hex()}


class Sender:
    """Someone who opens `url`, a personal link or a sign-up address, from the network address `address`."""

    def __init__(self, url, worker=None, address="192.0.2.1"):
        self._url, self._worker, self._address = urlsplit(url), worker, address
        self.token = self._url.fragment or self._url.query.removeprefix("signup=")
        self.sent, self.last_upload = set(), None

    def connect(self):
        return HTTPConnection(self._url.netloc, timeout=60)

    def ask(self, path, body=None):
        connection = self.connect()
        try:
            headers = {"Authorization": f"Bearer {self.token}", "X-Forwarded-For": self._address}
            data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
            connection.request("GET" if body is None else "POST", f"{self._url.path}api/{path}", data, headers)
            reply = connection.getresponse()
            content = reply.read()
        finally:
            connection.close()
        if reply.status != 200:
            raise Refusal(reply.status, content.decode())
        return json.loads(content)

    def patiently(self, path, body=None):
        """Ask until the server is up, and has noticed the link."""

        def answer():
            try:
                return self.ask(path, body)
            except OSError:
                return None
            except Refusal as refusal:
                if refusal.args[0] not in (429, 503):
                    raise

        return wait_until(answer, lambda: path)

    def join(self):
        version = self.patiently("terms")["version"]
        if self._url.fragment:
            self.ask("consent", {"version": version})
        else:
            token = secrets.token_urlsafe(24)
            self.ask("signup", {"version": version, "token": token, "worker": self._worker})
            self.token = token
        return self

    def state(self):
        return self.patiently("state")

    def items(self):
        page = self.patiently("items?start=0")
        self.edition, items = page["edition"], page["items"]
        while len(items) < page["total"]:
            items += self.ask(f"items?start={len(items)}")["items"]
        return items

    def upload_of(self, answer, passed_checks=None):
        """The body of an upload. `answer` gives an item's labels, None for "unsure", or False to skip it."""
        given = {item["id"]: answer(item) for item in self.items() if "check" not in item}
        asked = self.patiently("instruction")
        task, keys, holder_keys = (
            MULTI_LABEL if asked["takes_several"] else DEFAULT_TASK,
            asked["keys"],
            asked["holder_keys"],
        )
        votes = {
            key: own if own is None else label_set(own) if asked["takes_several"] else own[0]
            for key, own in given.items()
            if own is not False
        }
        new = {key[:32]: vote for key, vote in votes.items() if key[:32] in set(keys) - self.sent}
        body = {"edition": self.edition, "holder_keys": holder_keys, "labelled": len(votes)}
        if new:
            queries = np.frombuffer(base64.b64decode(asked["queries"]), "<i2").reshape(-1, QUERY_SIZE)
            words = SumLayout(tuple(asked["labels"]), task).of_queries(
                queries.astype(np.int64), list(map(new.get, keys))
            )
            counts = {"number": asked["part"], "covered": len(keys), "answers": len(new)}
            body["part"] = counts | masked(words.view(WORD), holder_keys, asked["context"])
            self.sent.update(new)
        if (ballot := asked["ballot"]) and (
            rows := Ballot.of(ballot["keys"], label_type(task, asked["labels"])).filled(
                votes, removed=ballot["removed"]
            )
        ) is not None:
            sealed = masked(to_words(rows.astype(float)), holder_keys, ballot["context"])
            body["ballot"] = {"id": ballot["id"], "holder_keys": holder_keys, **sealed}
        return body | {"passed_checks": passed_checks}

    def send(self, answer, passed_checks=None):
        self.last_upload = self.upload_of(answer, passed_checks)
        return self.ask("upload", self.last_upload)


def text_of(item):
    return "".join(item["parts"][0]["text"])


def by_rows(rows):
    """Answers as `rows` have it."""
    labels = {row["text"]: row["label"] for row in rows}
    return lambda item: [labels[text_of(item)]]
