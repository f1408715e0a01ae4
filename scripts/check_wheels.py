"""Check that FLEAD's dependencies resolve to wheels on every platform that the docs promise. It needs `uv`.

Only the packages' metadata is downloaded. The index is PyPI, whose PyTorch has the same platforms as the CPU builds.
"""

import os
import subprocess
import sys
from pathlib import Path

from platforms import OLDEST_MACOS, PLATFORMS

PROJECT = Path(__file__).resolve().parent.parent / "pyproject.toml"


def failure(target: str, python: str) -> str:
    """What uv says if there is no solution."""
    command = [sys.executable, "-m", "uv", "pip", "compile", "--quiet", str(PROJECT), "--extra", "vision"]
    command += ["--only-binary", ":all:", "--python-platform", target, "--python-version", python]
    environment = {**os.environ, "MACOSX_DEPLOYMENT_TARGET": f"{OLDEST_MACOS}.0"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    return f"FAILED\n{done.stderr}" if done.returncode else ""


def main() -> int:
    failed = False
    for platform in PLATFORMS.values():
        for python in platform.pythons:
            why = failure(platform.target, python)
            print(f"{platform.title}, Python {python}: {why or 'ok'}", flush=True)
            failed |= bool(why)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
