"""The monitoring port."""

import socket
from contextlib import suppress

from flead_common.errors import UserError
from flead_common.study.addresses import Address

USUAL = Address("127.0.0.1", 9093)


def _bind(address: Address) -> socket.socket:
    if address.ip and address.ip.version == 6:
        if not address.ip.is_unspecified:
            return socket.create_server((address.host, address.port), family=socket.AF_INET6)
        if socket.has_dualstack_ipv6():
            return socket.create_server(("::", address.port), family=socket.AF_INET6, dualstack_ipv6=True)
        return socket.create_server(("0.0.0.0", address.port))
    return socket.create_server((address.host, address.port))


def open_port(address: Address | None, annotators_port: int) -> socket.socket:
    """With no address it always finds a port, and never the one that the annotators' listener is about to take."""
    if address is None:
        if USUAL.port != annotators_port:
            with suppress(OSError):
                return _bind(USUAL)
        while (spare := _bind(Address(USUAL.host, 0))).getsockname()[1] == annotators_port:
            spare.close()
        return spare
    remedy = "Change monitor in study.yaml, or pass --monitor."
    if address.port == annotators_port:
        raise UserError(f"monitor: {address} has the port on which annotators connect. {remedy}")
    try:
        return _bind(address)
    except OSError as error:
        raise UserError(
            f"monitor: cannot listen on {address}: {str(error.strerror).partition(' (')[0]}. {remedy}"
        ) from None


def url_of(port: socket.socket) -> str:
    """As this machine reaches it."""
    address = Address(*port.getsockname()[:2])
    return f"http://{Address(USUAL.host, address.port) if address.ip and address.ip.is_unspecified else address}/"
