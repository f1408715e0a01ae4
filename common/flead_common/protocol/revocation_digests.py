"""Digests of revoked certificates. Clients keep them, so that a server that is restored from a backup finds out.

A digest is a short hash of a kit's certificate. Only the operator, who has the certificates, can tell whose it is.
"""

from collections.abc import Iterable

from flead_common.seeds import digest

WITHDRAWN, REVOKED = "w", "r"
_MOST = 20
"""The most digests that are sent, so that they fit in a frame's text field."""


def digest_of(kind: str, certificate: str) -> str:
    """The digest of a certificate's fingerprint, after its `kind`: `WITHDRAWN` or `REVOKED`."""
    return kind + digest("shut out", certificate)[:8]


def join_digests(digests: Iterable[str]) -> str:
    """Join digests into one string. If there are too many, withdrawals are kept first, and then the latest."""
    return " ".join(sorted(dict.fromkeys(digests), key=lambda each: each.startswith(WITHDRAWN))[-_MOST:])
