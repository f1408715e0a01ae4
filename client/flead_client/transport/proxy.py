"""The proxy that this machine is set up to use, from its environment or, on Windows and macOS, its system settings."""

import base64
import socket
import urllib.request
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from flead_common.errors import UserError
from flead_common.study.addresses import Address


@dataclass(frozen=True)
class Proxy:
    address: Address
    login: str
    """`user:password`, still percent-encoded, or empty."""

    @property
    def url(self) -> str:
        return f"http://{self.login}{'@' if self.login else ''}{self.address}"

    def tunnel(self, target: Address, timeout: float) -> socket.socket:
        """Raises ConnectionError, with the proxy's own words, if it will not connect to `target`."""
        lines = [f"CONNECT {target} HTTP/1.1", f"Host: {target}"]
        if self.login:
            lines.append(f"Proxy-Authorization: Basic {base64.b64encode(unquote(self.login).encode()).decode()}")
        connection = socket.create_connection((self.address.host, self.address.port), timeout)
        try:
            connection.sendall("\r\n".join([*lines, "", ""]).encode())
            reply = b""
            while b"\r\n\r\n" not in reply and len(reply) < 65536 and (more := connection.recv(4096)):
                reply += more
            status = reply.partition(b"\r\n")[0].decode("latin-1").partition(" ")[2]
            if not status.startswith("2"):
                raise ConnectionError(f"it answered '{status[:80]}'")
        except OSError:
            connection.close()
            raise
        return connection


def proxy_for(target: Address) -> Proxy | None:
    setting = urllib.request.getproxies().get("https")
    if not setting or urllib.request.proxy_bypass(target.host) or urllib.request.proxy_bypass(str(target)):
        return None
    try:
        url = urlsplit(setting if "://" in setting else f"http://{setting}")
        if url.scheme == "http" and url.hostname:
            return Proxy(Address(url.hostname, url.port or 80), url.netloc.rpartition("@")[0])
    except ValueError:
        pass
    raise UserError(
        "HTTPS_PROXY does not have the form http://HOST:PORT, the only kind of proxy that FLEAD can use (what passes "
        f"through it is still encrypted). Correct it, or add {target.host} to NO_PROXY."
    )
