"""The proxy that this machine is set up to use, from its environment or, on Windows and macOS, its system settings."""

import base64
import http.client
import socket
import urllib.request
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from flead_common.errors import UserError
from flead_common.study.addresses import Address


@dataclass(frozen=True)
class Proxy:
    """An HTTP proxy, through which gRPC tunnels its TLS connection."""

    address: Address
    login: str
    """`user:password`, still percent-encoded, or empty."""

    @property
    def url(self) -> str:
        """The proxy as gRPC takes it, with any password."""
        return f"http://{self.login}{'@' if self.login else ''}{self.address}"

    def tunnel(self, target: Address, timeout: float) -> socket.socket:
        """Connect to `target`. Raises OSError, with the proxy's own words if it refuses."""
        headers = {"Host": str(target)}
        if self.login:
            headers["Proxy-Authorization"] = f"Basic {base64.b64encode(unquote(self.login).encode()).decode()}"
        connection = http.client.HTTPConnection(self.address.host, self.address.port, timeout)
        # Older versions of Python do not put an IPv6 host in brackets by themselves.
        connection.set_tunnel(str(target).rpartition(":")[0], target.port, headers)
        try:
            connection.connect()
        except http.client.HTTPException:
            raise ConnectionError("it does not answer as a web proxy does") from None
        return connection.sock


def proxy_for(target: Address) -> Proxy | None:
    """The proxy to reach `target` through, if any. Raises UserError if it is of a kind that gRPC cannot use."""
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
