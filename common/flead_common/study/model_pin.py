"""Which model a study uses, down to the byte, and how to get it."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from flead_common.errors import FleadError, UserError
from flead_common.items.annotations import Texts
from flead_common.seeds import digest
from flead_common.study.schema import Rule, optional, text, text_mapping

_PICKLED = "pytorch_model.bin"
"""Taken only from a model that has no safetensors, and read with `weights_only`, which runs nothing."""
# Only data is ever fetched or hashed: no code, and nothing in a subfolder.
_MODEL_FILE = re.compile(
    r"config\.json|model(-\d+-of-\d+)?\.safetensors|model\.safetensors\.index\.json"
    r"|(tokenizer|tokenizer_config|special_tokens_map|added_tokens|vocab)\.json|(vocab|merges)\.txt"
    r"|\w[\w.-]*\.(model|codes)|preprocessor_config\.json"
)
_TOKENIZER_FILES = ("config.json", "tokenizer_config.json", "tokenizer.json")
MLP = "mlp"
"""The model for feature vectors. It is not pretrained, so its name, such as mlp-512, is all that there is to pin."""


def vector_size(model: str) -> int | None:
    """How many numbers the model of this name takes. None for a pretrained model."""
    size = re.fullmatch(rf"{MLP}-([1-9][0-9]{{0,4}})", model)
    return int(size[1]) if size else None


def sized_model(model: str, item: Texts) -> str:
    """`mlp` with the size of this item's vector. Any other name stays as it is."""
    return f"{MLP}-{len(item[0].split())}" if model == MLP else model


@Rule
def _hashes(value: object) -> dict[str, str]:
    files = text_mapping(value)
    if not files or not all(name == _PICKLED or _MODEL_FILE.fullmatch(name) for name in files):
        raise ValueError("the names and hashes of a model's files")
    return files


@dataclass(frozen=True)
class ModelPin:
    name: Annotated[str, text]
    """The model's name on Hugging Face, or its folder on the operator's machine."""
    revision: Annotated[str | None, optional(text)]
    """Its commit on Hugging Face; none for a folder."""
    files: Annotated[Mapping[str, str], _hashes]
    """The SHA-256 of each file."""

    @property
    def fingerprint(self) -> str:
        return digest(dict(self.files))

    @property
    def title(self) -> str:
        """A name for the model that gives no path away."""
        return self.name if self.revision else re.split(r"[/\\]", self.name)[-1]

    def size_in(self, folder: Path) -> int:
        """In bytes."""
        return 0 if vector_size(self.name) else sum((folder / name).stat().st_size for name in self.files)


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _model_files(name: str, present: Iterable[str]) -> list[str]:
    names = set(present)
    files = sorted(filter(_MODEL_FILE.fullmatch, names))
    if "config.json" not in files:
        raise UserError(f"model: '{name}' has no config.json. Name a Hugging Face encoder, or a folder that holds one.")
    if any(file.endswith(".safetensors") for file in files):
        return files
    if _PICKLED not in names:
        raise UserError(
            f"model: '{name}' has neither model.safetensors nor {_PICKLED}. Set model_revision to a revision that has "
            "one (often a refs/pr/N), or convert it with save_pretrained and name that folder."
        )
    return sorted([*files, _PICKLED])


def _hub_error(name: str, error: BaseException, remedy: str) -> FleadError:
    """A refusal is the user's to fix. An outage is not, and a service manager restarts on its exit status."""
    from huggingface_hub.errors import GatedRepoError, LocalEntryNotFoundError, OfflineModeIsEnabled

    if isinstance(error, LocalEntryNotFoundError):
        error = error.__cause__ or OfflineModeIsEnabled("it is not in the cache, and HF_HUB_OFFLINE is set")
    if isinstance(error, GatedRepoError):
        return UserError(
            f"model: '{name}' is gated. Accept its terms at https://huggingface.co/{name}, and then log in on this "
            "computer with 'hf auth login', or set HF_TOKEN."
        )
    status = getattr(getattr(error, "response", None), "status_code", None)
    is_refusal = status in (400, 401, 403, 404) or isinstance(error, OfflineModeIsEnabled | ValueError)
    cause = (str(error).strip().splitlines() or [type(error).__name__])[0]
    text = f"model: could not get '{name}' from Hugging Face ({cause}). {remedy}"
    return UserError(text) if is_refusal else FleadError(text)


@contextmanager
def _hub(name: str, remedy: str) -> Iterator[None]:
    from huggingface_hub.utils import logging

    logging.set_verbosity_error()
    try:
        yield
    except Exception as error:
        # The hub's client raises its HTTP library's errors too, and that library changes between its releases.
        if isinstance(error, OSError) and error.filename:
            raise
        raise _hub_error(name, error, remedy) from None


def _download(name: str, revision: str, files: Iterable[str], remedy: str) -> Path:
    from huggingface_hub import hf_hub_download

    with _hub(name, remedy):
        paths = [hf_hub_download(name, file, revision=revision) for file in files]
    return Path(paths[0]).parent


def _has_weights(folder: Path) -> bool:
    return any(folder.glob("*.safetensors")) or (folder / _PICKLED).is_file()


def _downloaded(name: str, revision: str | None) -> Path | None:
    """A download by commit leaves no note of its branch, so without a `revision` the newest one will do too."""
    from huggingface_hub import constants, try_to_load_from_cache

    config = try_to_load_from_cache(name, "config.json", revision=revision)
    snapshots = Path(constants.HF_HUB_CACHE, f"models--{name.replace('/', '--')}", "snapshots")
    others = sorted(() if revision else snapshots.glob("*"), key=lambda path: -path.stat().st_mtime)
    return next(filter(_has_weights, [Path(config).parent, *others] if isinstance(config, str) else others), None)


def _from_hub(name: str, revision: str | None) -> tuple[Path, list[str]]:
    """The snapshot's folder, which is named after its commit. Without a connection, an earlier download will do."""
    from huggingface_hub import model_info

    remedy = "Check the name and the connection, or name a folder that holds the model."
    try:
        with _hub(name, remedy):
            info = model_info(name, revision=revision, timeout=30)
    except FleadError:
        if not (folder := _downloaded(name, revision)):
            raise
        return folder, _model_files(name, (path.name for path in folder.iterdir()))
    files = _model_files(name, (sibling.rfilename for sibling in info.siblings or ()))
    if revision:
        # By its name, so that the cache notes which commit that is.
        _download(name, revision, ["config.json"], remedy)
    return _download(name, str(info.sha), files, remedy), files


def tokenizer_folder(name: str, revision: str | None, base: Path, *, may_download: bool) -> Path | None:
    """Where the model's tokenizer is, or None if it cannot be had. The weights are never downloaded for it."""
    if (folder := base / Path(name).expanduser()).is_dir():
        return folder
    # The light install has no client for the hub, which raises ValueError for what cannot be a model's name.
    with suppress(ImportError, ValueError, OSError, FleadError):
        from huggingface_hub import model_info, try_to_load_from_cache

        if isinstance(cached := try_to_load_from_cache(name, "tokenizer.json", revision=revision), str):
            return Path(cached).parent
        if (downloaded := _downloaded(name, revision)) or not may_download:
            return downloaded
        with _hub(name, ""):
            # Unlike a download, this gives up at once where there is no connection.
            present = {each.rfilename for each in model_info(name, revision=revision, timeout=5).siblings or ()}
        if "tokenizer.json" in present:
            return _download(name, revision or "main", filter(present.__contains__, _TOKENIZER_FILES), "")
    return None


def pin_model(name: str, revision: str | None, base: Path) -> ModelPin:
    """Pin the model as it is now. `name` is a folder, absolute or relative to `base`, or a name on Hugging Face."""
    if name == MLP:
        raise UserError(f"model: say how many numbers each vector has. For 512 of them, set model to {MLP}-512.")
    if vector_size(name):
        return ModelPin(name, None, {"config.json": digest(name)})
    folder = base / Path(name).expanduser()
    if folder.is_dir():
        name, revision = str(folder.resolve()), None
        files = _model_files(name, (path.name for path in folder.iterdir()))
    elif not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name):
        raise UserError(f"model: the folder '{name}' does not exist. Correct the path, or name a Hugging Face model.")
    else:
        folder, files = _from_hub(name, revision)
        revision = folder.name
    return ModelPin(name, revision, {file: file_hash(folder / file) for file in files})


def fetch_model(pin: ModelPin, folder: Path | None = None) -> Path:
    """The folder that holds exactly the pinned model: `folder` if given, and otherwise a download."""
    if vector_size(pin.name):
        return Path(pin.name)
    remedy = "Get a copy of the study's model folder from the operator, and pass it with --model-dir."
    stray: set[str] = set()
    if folder is None and pin.revision:
        folder = _download(pin.name, pin.revision, pin.files, f"Check the connection and try again. Or: {remedy}")
    else:
        folder = folder or Path(pin.name)
        if not folder.is_dir():
            raise UserError(f"The model '{pin.title}' is not at {folder}. {remedy}")
        stray = {path.name for path in folder.iterdir() if _MODEL_FILE.fullmatch(path.name)} - set(pin.files)
    for name in sorted({*pin.files, *stray}):
        if name in stray or not (folder / name).is_file() or file_hash(folder / name) != pin.files[name]:
            fault = "is not part of it" if name in stray else "is missing or differs"
            raise UserError(f"{folder} is not the study's model '{pin.title}': {name} {fault}. {remedy}")
    return folder
