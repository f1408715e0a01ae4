"""Keeping the memory of one piece for the next."""

from flead_common.protocol import PIECE


def keep_freed_pieces() -> None:
    """glibc gives freed memory back to the system, so each piece would fault its pages in afresh.

    It keeps twice the largest block that it has seen freed (mallopt(3), M_MMAP_THRESHOLD), so show it the largest
    that counts. The block is never touched, and other allocators take no notice.
    """
    bytes(31 * PIECE)
