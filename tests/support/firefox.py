"""Stock Firefox, driven over WebDriver BiDi, since Playwright needs a patched build of it.

The classes have the few methods of Playwright's that the tests use in both browsers.
"""

import base64
import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.processes import PATIENCE, wait_until

_KEYS = {"Enter": "\ue006", "Space": " ", "Tab": "\ue004", "ArrowLeft": "\ue012", "ArrowRight": "\ue014"}
_CENTRE = """selector => {
    const element = [...document.querySelectorAll(selector)].find((each) => each.checkVisibility());
    if (!element) return null;
    element.scrollIntoView({ block: "nearest" });
    const box = element.getBoundingClientRect();
    const [x, y] = [Math.round(box.x + box.width / 2), Math.round(box.y + box.height / 2)];
    return element.contains(document.elementFromPoint(x, y)) && { x, y };
}"""


class ScriptError(Exception):
    pass


class Firefox:
    def __init__(self, connection):
        self._connection, self._ids, self.tabs = connection, count(), {}
        self.call("session.new", capabilities={})
        self.call("session.subscribe", events=["log.entryAdded", "network.beforeRequestSent"])

    def call(self, method, **params):
        self._connection.send(json.dumps({"id": (own := next(self._ids)), "method": method, "params": params}))
        while (message := json.loads(self._connection.recv(PATIENCE))).get("id") != own:
            event = message["params"]
            if tab := self.tabs.get(event.get("context") or event.get("source", {}).get("context")):
                tab.hear(event)
        if message["type"] == "error":
            raise ScriptError(f"{method}: {message['message']}")
        return message["result"]

    def new_context(self, viewport):
        """With storage of its own."""
        user = self.call("browser.createUserContext")["userContext"]
        return SimpleNamespace(
            new_page=lambda: Tab(self, user, viewport),
            close=lambda: self.call("browser.removeUserContext", userContext=user),
        )


class Tab:
    def __init__(self, browser, user, viewport):
        self._browser, self._listeners = browser, {}
        self._id = browser.call("browsingContext.create", type="window", userContext=user)["context"]
        browser.tabs[self._id] = self
        self.keyboard = SimpleNamespace(press=self._press)
        self.set_viewport_size(viewport)

    def _call(self, method, **params):
        return self._browser.call(method, context=self._id, **params)

    def on(self, name, listener):
        self._listeners[name] = listener

    def hear(self, event):
        if "request" in event:
            self._listeners["request"](SimpleNamespace(url=event["request"]["url"]))
        elif event["type"] == "javascript" and event["level"] == "error":
            self._listeners["pageerror"](event["text"])

    def set_viewport_size(self, size):
        self._call("browsingContext.setViewport", viewport=size)

    def goto(self, url):
        self._call("browsingContext.navigate", url=url, wait="complete")

    def reload(self):
        self._call("browsingContext.reload", wait="complete")

    def close(self):
        self._call("browsingContext.close")

    def screenshot(self, path):
        Path(path).write_bytes(base64.b64decode(self._call("browsingContext.captureScreenshot")["data"]))

    def evaluate(self, script, arg=None):
        """`script` is an expression, or a function of `arg`."""
        value = f"(async (it) => (typeof it === 'function' ? it({json.dumps(arg)}) : it))({script})"
        expression = f"{value}.then((result) => JSON.stringify(result ?? null))"
        reply = self._browser.call(
            "script.evaluate", expression=expression, target={"context": self._id}, awaitPromise=True
        )
        if reply["type"] == "exception":
            raise ScriptError(reply["exceptionDetails"]["text"])
        return json.loads(reply["result"]["value"])

    def _press(self, key):
        actions = [{"type": kind, "value": _KEYS.get(key, key)} for kind in ("keyDown", "keyUp")]
        self._call("input.performActions", actions=[{"type": "key", "id": "keys", "actions": actions}])

    def click(self, selector, click_count=1):
        centre = wait_until(lambda: self.evaluate(_CENTRE, selector))
        clicks = [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")] * click_count
        actions = [{"type": "pointerMove", **centre}, *clicks]
        self._call("input.performActions", actions=[{"type": "pointer", "id": "mouse", "actions": actions}])
        # The next click is then not counted as part of this one.
        self._call("input.releaseActions")


@contextmanager
def firefox():
    client = pytest.importorskip("websockets.sync.client")
    path = shutil.which("firefox-esr") or shutil.which("firefox") or pytest.skip("firefox is not installed")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        with (log := Path(profile, "output.log")).open("w") as output:
            command = [path, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port=0"]
            env = os.environ | {"HOME": profile}
            process = subprocess.Popen(command, stdout=output, stderr=output, env=env, start_new_session=True)
        try:
            address = wait_until(lambda: re.search(r"ws://\S+(?=\n)", log.read_text()), log.read_text)[0]
            with client.connect(f"{address}/session", proxy=None, max_size=None) as connection:
                yield Firefox(connection)
        finally:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
