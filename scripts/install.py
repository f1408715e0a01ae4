"""Create `.venv` in this checkout and install FLEAD in it.

It needs nothing but Python. On Linux, pip's usual PyTorch brings gigabytes of CUDA, so a machine with no NVIDIA GPU
gets the CPU build first. On Windows and macOS the usual one is already small.
"""

import argparse
import hashlib
import os
import platform
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

from platforms import obstacle

ROOT = Path(__file__).resolve().parent.parent
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
STAMP = ENVIRONMENT / "installed"
"""A digest of what was installed, and then its extras."""
PACKAGES = ("flead", "common", "client", "server", "lab")
CPU_TORCH = "torch==2.13.0+cpu"
CPU_INDEX = "https://download.pytorch.org/whl/cpu"


def succeeds(*command: object, quietly: bool = False) -> bool:
    return subprocess.run(list(map(str, command)), cwd=ROOT, capture_output=quietly).returncode == 0


def pip_install(*arguments: str, quietly: bool = False) -> bool:
    return succeeds(PROGRAMS / "python", "-m", "pip", "install", "--quiet", *arguments, quietly=quietly)


def is_installed(package: str) -> bool:
    return succeeds(PROGRAMS / "python", "-m", "pip", "show", package, quietly=True)


def this_platform() -> str:
    """Python's own, which under emulation is not the machine's. On macOS one build may serve two."""
    if sys.platform == "darwin":
        is_old = platform.machine() == "arm64" and platform.mac_ver()[0].startswith("11.")
        return "macos-11" if is_old else f"macos-{platform.machine()}"
    return sysconfig.get_platform()


def install_cpu_torch(*, with_vision: bool) -> bool:
    from_index = ("--no-deps", "--index-url", CPU_INDEX, "torch<3")
    if with_vision and not is_installed("torchvision"):
        # PyPI's torchvision would replace the CPU build of torch with one for CUDA.
        return pip_install("--upgrade", *from_index, "torchvision")
    # A mirror or a wheel folder that pip is already set up for comes before PyTorch's own index.
    return is_installed("torch") or pip_install(CPU_TORCH, quietly=True) or pip_install(*from_index)


def install(extras: "list[str]") -> None:
    print(f"Installing FLEAD in {ENVIRONMENT}. This takes a few minutes, once.", flush=True)
    if not succeeds(sys.executable, "-c", "import ensurepip", quietly=True):
        sys.exit("This Python cannot create environments. On Debian or Ubuntu, install python3-venv.")
    if not any(PROGRAMS.glob("pip*")):
        venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    has_gpu = shutil.which("nvidia-smi") and succeeds("nvidia-smi", "-L", quietly=True)
    if sys.platform == "linux" and not has_gpu and not install_cpu_torch(with_vision="vision" in extras):
        sys.exit(f"The CPU build of PyTorch could not be installed. Check that you can reach {CPU_INDEX}.")
    # An editable install rests on a .pth file, which macOS can hide from Python.
    if not pip_install(*["--editable"] * ("dev" in extras), f".[{','.join(extras)}]" if extras else "."):
        sys.exit("The installation failed; pip says why above. Once that is mended, run this again.")


def digest(extras: "list[str]") -> str:
    """Of all that an install copies. An editable one follows the source by itself."""
    sources = [] if "dev" in extras else sorted(path for name in PACKAGES for path in (ROOT / name).rglob("*"))
    files = [path for path in [ROOT / "pyproject.toml", *sources] if path.is_file() and path.suffix != ".pyc"]
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()


def main() -> None:
    parser = argparse.ArgumentParser(description="Install FLEAD in .venv. What an earlier run added stays.")
    parser.add_argument("--dev", action="store_true", help="install it editable, with the tools for the tests")
    parser.add_argument("--vision", action="store_true", help="add what studies of images need")
    parser.add_argument("--quiet", action="store_true", help="say nothing if it is installed already")
    args = parser.parse_args()
    if reason := obstacle(this_platform(), ".".join(platform.python_version_tuple()[:2])):
        sys.exit(reason)
    installed = STAMP.read_text().split() if STAMP.exists() else []
    extras = [name for name in ("dev", "vision") if getattr(args, name) or name in installed]
    wanted = [digest(extras), *extras]
    if installed != wanted:
        install(extras)
        STAMP.write_text(" ".join(wanted))
    if not args.quiet:
        print(f"FLEAD is ready. Run it as {(PROGRAMS / 'flead').relative_to(ROOT)}")


if __name__ == "__main__":
    main()
