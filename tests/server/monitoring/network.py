"""A network of a test's own, in which fixed ports are free and "every interface" reaches nobody."""

import subprocess
from contextlib import contextmanager

import pytest

from tests.server.monitoring.watching import tool


@contextmanager
def own_network():
    """Yields what to put before a command to run it there."""
    command = [tool("unshare"), "--net", "sh", "-c", f"{tool('ip')} link set lo up && echo up && exec cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as keeper:
        if keeper.stdout.readline() != b"up\n":
            pytest.skip("this user cannot make a network namespace")
        yield [tool("nsenter"), f"--net=/proc/{keeper.pid}/ns/net"]
