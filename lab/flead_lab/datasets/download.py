"""Fetches a set's files. Nothing is written unless its checksum is right."""

import hashlib
import os
import tarfile
import zlib
from collections.abc import Callable
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import urlopen

from flead_common.errors import FleadError, UserError
from flead_common.files import new_folder, write_file
from flead_lab.datasets import conversions
from flead_lab.datasets.catalogue import NO_LICENCE, POOLED, Dataset, RemoteFile, named
from flead_lab.datasets.conversions import CONVERSIONS

LARGEST = 200 * 2**20
_FILES, _ARCHIVES = "https://raw.githubusercontent.com", "https://codeload.github.com"
_TIMEOUT = 30
_REBUILT = {
    "cifar10h/cifar10_test_jpeg.tar": conversions.pack_images,
    "cifar10h/index_derived.csv": conversions.index_images,
}
_KEPT = "Files that are already here are kept, so running this again goes on from this one."


def address(source: RemoteFile, mirror: str | None = None) -> str:
    """The URL of `source`. A `mirror` stands in for both of GitHub's hosts, at the same paths."""
    if source.path:
        return f"{(mirror or _FILES).rstrip('/')}/{source.repository}/{source.commit}/{quote(source.path)}"
    return f"{(mirror or _ARCHIVES).rstrip('/')}/{source.repository}/tar.gz/{source.commit}"


def _fetch(url: str) -> bytes:
    try:
        with urlopen(url, timeout=_TIMEOUT) as reply:
            promised = reply.length or 0
            data: bytes = b"" if promised > LARGEST else reply.read(LARGEST + 1)
    except (OSError, HTTPException, ValueError) as error:
        cause = error if isinstance(error, HTTPError) else getattr(error, "reason", error)
        raise FleadError(
            f"{url} could not be fetched ({cause}). Check the connection and any proxy, or name a copy with --mirror. "
            f"{_KEPT}"
        ) from None
    if max(promised, len(data)) > LARGEST:
        raise FleadError(f"{url} is over {LARGEST >> 20} MB, which none of the files is. Nothing was written.")
    if len(data) < promised:
        raise FleadError(f"{url} could not be fetched, since the connection was cut. {_KEPT}")
    return data


def _checked(source: RemoteFile, url: str) -> bytes:
    data = _fetch(url)
    try:
        data = _REBUILT.get(source.file, bytes)(data)
    except (tarfile.TarError, EOFError, OSError, zlib.error):
        raise FleadError(f"{url} is not a whole archive, so {source.file} was not written. {_KEPT}") from None
    if (found := hashlib.sha256(data).hexdigest()) != source.sha256:
        raise FleadError(
            f"{url} gave other contents than FLEAD knows for {source.file}, so it was not written. Its SHA-256 is "
            f"{found}, not {source.sha256}. A proxy or a sign-in page may have answered in its place. {_KEPT}"
        )
    return data


def _is_intact(path: Path, source: RemoteFile) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == source.sha256


def terms(dataset: Dataset) -> list[str]:
    """Lines that give the credit and licence of `dataset`."""
    ask = ". Ask its authors before you pass it on" if dataset.licence == NO_LICENCE else ""
    lines = [f"{dataset.name}: {dataset.about}.", f"Credit: {dataset.credit}.", f"Licence: {dataset.licence}{ask}."]
    return lines + [dataset.note] * bool(dataset.note)


def _write_credit(dataset: Dataset, folder: Path) -> None:
    origins = [f"{source.sha256}  {source.file}\n  from {address(source)}" for source in dataset.sources]
    path = (folder / dataset.sources[0].file).with_name(f"CREDIT-{dataset.name}.txt")
    text = "\n".join([*terms(dataset), "", *origins, ""]).encode()
    if not path.is_file() or path.read_bytes() != text:
        write_file(path, text)


def _convert(dataset: Dataset, folder: Path, force: bool) -> list[Path]:
    """The pooled files of a set that is published in another form. Earlier ones may have been edited, and are kept."""
    source = (folder / dataset.sources[0].file).parent
    if (convert := CONVERSIONS.get(source.name)) is None:
        return []
    if not any((source / POOLED).glob("*")):
        with new_folder(source / POOLED) as partial:
            convert(source, partial)
    elif force:
        convert(source, source / POOLED)
    return sorted((source / POOLED).glob("*.csv"))


def get_data(
    name: str,
    folder: str | os.PathLike[str] = "data",
    *,
    mirror: str | None = None,
    force: bool = False,
    on_file: Callable[[Path, bool], object] | None = None,
) -> list[Path]:
    """Download a public data set, with its credit and licence beside it, and return its files.

    A set that is not a table of labels is also converted to pooled files, in a subfolder. A file that is already right
    is not fetched again.

    Args:
        name: A key of `DATASETS`, or `all`.
        folder: Where to put it.
        mirror: The URL of a server to ask in place of GitHub.
        force: Replace files that differ from the published ones.
        on_file: Is called with each path, and whether it had to be fetched.
    """
    datasets, folder = named(name), Path(folder)
    if mirror is not None and not mirror.lower().startswith(("http://", "https://")):
        raise UserError(f"--mirror: '{mirror}' is not a web address. Start it with https:// or http://.")
    paths = {source: folder / source.file for dataset in datasets for source in dataset.sources}
    needed = [source for source, path in paths.items() if not _is_intact(path, source)]
    if not force and (changed := [paths[source] for source in needed if paths[source].exists()]):
        raise UserError(
            f"{changed[0]} is not the published file, and may hold your own changes. Move it, choose another folder "
            "with --out, or add --force to replace it."
        )
    for dataset in datasets:
        for source in dataset.sources:
            if source in needed:
                paths[source].parent.mkdir(parents=True, exist_ok=True)
                write_file(paths[source], _checked(source, address(source, mirror)))
            # With the first file, so that a set that is cut short has its credit too.
            _write_credit(dataset, folder)
            if on_file:
                on_file(paths[source], source in needed)
    return [*paths.values(), *(path for dataset in datasets for path in _convert(dataset, folder, force))]
