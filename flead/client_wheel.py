"""Writing the wheel that annotators and helpers install. It needs only the standard library.

The wheel has this same FLEAD's files, whether they were installed or are a checkout. Its requirements are FLEAD's,
except that those which run a model or a server are in the extra `full`.
"""

import base64
import hashlib
import io
import re
import sys
import tomllib
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from flead_common import install
from flead_common.files import write_file

_PACKAGES = ("flead", "flead_common", "flead_client", "flead_server", "flead_lab")
_SUFFIXES = {".py", ".typed", ".txt", ".md", ".toml", ".csv", ".html", ".css", ".js", ".svg", ".tex"}
"""So that a kit or a key that lies in a checkout is never handed on."""
_EXTRAS = ("vision", "lab")


def _project() -> tuple[dict[str, Any], str]:
    """FLEAD's table `project` of pyproject.toml, and its licence. An install has them in its metadata."""
    root = Path(__file__).resolve().parent.parent
    if (root / "pyproject.toml").exists() and (root / "common" / "flead_common").is_dir():
        settings, licence = ((root / name).read_text("utf-8") for name in ("pyproject.toml", "LICENSE"))
        return tomllib.loads(settings)["project"], licence
    own, by_extra = install.distribution(), defaultdict[str, list[str]](list)
    for line in own.requires or ():
        requirement, _, extra = line.partition("; extra == ")
        by_extra[extra.strip("'\"")].append(requirement)
    project = {
        "version": own.version,
        "requires-python": own.metadata["Requires-Python"],
        "dependencies": by_extra[""] + by_extra[install.FULL],
        "optional-dependencies": by_extra,
    }
    return project, own.read_text("licenses/LICENSE") or ""


def _metadata(project: dict[str, Any]) -> str:
    """The wheel's METADATA file."""
    needed = project["dependencies"]
    full = [each for each in needed if re.split(r"[^\w-]", each)[0].replace("-", "_") in install.FULL_ONLY]
    lines = [
        "Metadata-Version: 2.4",
        f"Name: {install.CLIENT}",
        f"Version: {project['version']}",
        "Summary: FLEAD for annotators and helpers",
        "License-Expression: Apache-2.0",
        "License-File: LICENSE",
        f"Requires-Python: {project['requires-python']}",
        *(f"Requires-Dist: {each}" for each in needed if each not in full),
    ]
    for extra in (install.FULL, *_EXTRAS):
        requirements = full if extra == install.FULL else project["optional-dependencies"][extra]
        lines += [f"Provides-Extra: {extra}", *(f"Requires-Dist: {each}; extra == '{extra}'" for each in requirements)]
    return "\n".join(lines) + "\n"


def _sources() -> Iterator[tuple[str, bytes]]:
    for package in _PACKAGES:
        spec = find_spec(package)
        assert spec and spec.origin
        folder = Path(spec.origin).parent
        for path in sorted(folder.rglob("*")):
            if path.suffix in _SUFFIXES:
                yield path.relative_to(folder.parent).as_posix(), path.read_bytes()


def _record(name: str, data: bytes) -> str:
    return f"{name},sha256={base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip('=')},{len(data)}"


def write_client_wheel(folder: Path) -> Path:
    """Write the wheel into `folder`, and return its path. The same source files give the same bytes."""
    project, licence = _project()
    about = {
        "METADATA": _metadata(project),
        "WHEEL": "Wheel-Version: 1.0\nGenerator: flead\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "entry_points.txt": "[console_scripts]\nflead = flead.cli:main\n",
        "licenses/LICENSE": licence,
    }
    info = f"{install.CLIENT}-{project['version']}.dist-info"
    files = dict(_sources()) | {f"{info}/{name}": text.encode() for name, text in about.items()}
    files[f"{info}/RECORD"] = "\n".join([*map(_record, files, files.values()), f"{info}/RECORD,,\n"]).encode()
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, data in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED, compresslevel=1)
    folder.mkdir(parents=True, exist_ok=True)
    write_file(wheel := folder / install.client_wheel_name(project["version"]), content.getvalue())
    return wheel


if __name__ == "__main__":
    print(write_client_wheel(Path(sys.argv[1])))
