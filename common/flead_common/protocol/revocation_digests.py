"""Digests of revoked certificates. Clients keep them, so that a server that is restored from a backup finds out.

A mark is a short hash of a kit's certificate. Only the operator, who has the certificates, can tell whose it is.
"""

from collections.abc import Iterable

from flead_common.seeds import digest

WITHDRAWN, REVOKED = "w", "r"
_MOST = 20
"""So many fit in a frame."""


def mark(kind: str, certificate: str) -> str:
    return kind + digest("shut out", certificate)[:8]


def spelled(marks: Iterable[str]) -> str:
    """If there are too many, withdrawals go before revocations, and later ones before earlier ones."""
    return " ".join(sorted(dict.fromkeys(marks), key=lambda each: each.startswith(WITHDRAWN))[-_MOST:])
