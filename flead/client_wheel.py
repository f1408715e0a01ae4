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
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from flead_common import install
from flead_common.files import write_file

_PACKAGES = ("flead", "flead_common", "flead_client", "flead_server", "flead_lab")
_SUFFIXES = {".py", ".typed", ".txt", ".md", ".toml", ".csv", ".html", ".css", ".js", ".svg"}
"""So that a kit or a key that lies in a checkout is never handed on."""
_EXTRAS = ("vision", "lab")


@dataclass(frozen=True)
class _Project:
    version: str
    python: str
    requirements: Mapping[str, list[str]]
    """By extra. Those that are always needed are under the empty name."""
    license: str

    @classmethod
    def find(cls) -> "_Project":
        root = Path(__file__).resolve().parent.parent
        if (root / "pyproject.toml").exists() and (root / "common" / "flead_common").is_dir():
            project = tomllib.loads((root / "pyproject.toml").read_text("utf-8"))["project"]
            requirements = {"": project["dependencies"], **project["optional-dependencies"]}
            terms = (root / "LICENSE").read_text("utf-8")
            return cls(project["version"], project["requires-python"], requirements, terms)
        own, requirements = install.distribution(), {}
        for line in own.requires or ():
            requirement, _, extra = line.partition("; extra == ")
            requirements.setdefault(extra.strip("'\""), []).append(requirement)
        return cls(own.version, own.metadata["Requires-Python"], requirements, own.read_text("licenses/LICENSE") or "")

    def metadata(self) -> Iterator[str]:
        yield "Metadata-Version: 2.4"
        yield f"Name: {install.CLIENT}"
        yield f"Version: {self.version}"
        yield "Summary: FLEAD for annotators and helpers"
        yield "License-Expression: Apache-2.0"
        yield "License-File: LICENSE"
        yield f"Requires-Python: {self.python}"
        needed = [*self.requirements[""], *self.requirements.get(install.FULL, ())]
        yield from (f"Requires-Dist: {each}" for each in needed if not _is_full_only(each))
        extras = {install.FULL: list(filter(_is_full_only, needed))}
        for extra, requirements in (extras | {name: self.requirements[name] for name in _EXTRAS}).items():
            yield f"Provides-Extra: {extra}"
            yield from (f"Requires-Dist: {each}; extra == '{extra}'" for each in requirements)


def _is_full_only(requirement: str) -> bool:
    return re.split(r"[^\w-]", requirement)[0].replace("-", "_") in install.FULL_ONLY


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
    """The same files give the same bytes."""
    project = _Project.find()
    about = {
        "METADATA": "\n".join(project.metadata()) + "\n",
        "WHEEL": "Wheel-Version: 1.0\nGenerator: flead\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "entry_points.txt": "[console_scripts]\nflead = flead.cli:main\n",
        "licenses/LICENSE": project.license,
    }
    info = f"{install.CLIENT}-{project.version}.dist-info"
    files = dict(_sources()) | {f"{info}/{name}": text.encode() for name, text in about.items()}
    files[f"{info}/RECORD"] = "\n".join([*map(_record, files, files.values()), f"{info}/RECORD,,\n"]).encode()
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, data in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED, compresslevel=1)
    folder.mkdir(parents=True, exist_ok=True)
    write_file(wheel := folder / install.client_wheel_name(project.version), content.getvalue())
    return wheel


if __name__ == "__main__":
    print(write_client_wheel(Path(sys.argv[1])))
