import os
import signal
import subprocess
import sys
from functools import partial

import pytest

from flead_common.errors import UserError
from flead_common.study.schema import build
from flead_common.study.settings import Settings
from flead_server.child_process import ChildProcess, Crashed


def test_the_job_runs_in_another_process(tmp_path):
    job = f"import os; print('noise' * 10**5); open({str(tmp_path / 'pid')!r}, 'w').write(str(os.getpid()))"
    ChildProcess(partial(exec, job)).wait()
    assert int((tmp_path / "pid").read_text()) != os.getpid()


@pytest.mark.parametrize(
    ("job", "kind", "text"),
    [
        (partial(build, Settings, {"round": 1}), UserError, "round: there is no such setting"),
        (partial(int, "x"), Crashed, "ValueError: invalid literal"),
        (partial(signal.raise_signal, signal.SIGTERM), Crashed, "it was killed"),
    ],
)
def test_a_failure_comes_back_with_its_cause(job, kind, text):
    with pytest.raises(kind, match=text):
        ChildProcess(job).wait()


def test_the_child_ends_with_its_parent(tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    job = f"import time; held = open({str(fifo)!r}, 'w'); time.sleep(60); held.write('outlived'); held.close()"
    code = (
        "import functools, os, sys; from flead_server.child_process import ChildProcess;"
        f"child = ChildProcess(functools.partial(exec, {job!r})); sys.stdin.read(); os._exit(0)"
    )
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE) as parent, fifo.open() as held:
        parent.stdin.close()
        assert held.read() == ""
