"""Image files: whether one can be used, and its pixels. Pillow is loaded only when there is an image."""

import hashlib
import io
import warnings
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from flead_common.errors import UserError
from flead_common.files import signature
from flead_common.items.annotations import Picture

if TYPE_CHECKING:
    from PIL.Image import Image

SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff", ".avif")
VISION_EXTRA = 'In FLEAD\'s folder, run: pip install ".[vision]"'
_MOST_BYTES = 200_000_000
# Of Pillow's other formats, some start another program to read a file.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "PPM")


def require_pillow() -> None:
    """Raise a `UserError` that says how to install Pillow, if it is missing."""
    if find_spec("PIL") is None:
        raise UserError(f"images need Pillow, which is in the vision extra. {VISION_EXTRA}")


def _bytes(path: Path) -> bytes:
    try:
        if not path.is_file():
            raise UserError(f"{path} is not a file. Give the path of an image.")
        if path.stat().st_size > _MOST_BYTES:
            raise UserError(f"{path} is over the limit of {_MOST_BYTES:,} bytes for an image. Scale it down.")
        return path.read_bytes()
    except OSError as error:
        raise UserError(f"{path} cannot be read ({error.strerror}). Check its permissions.") from None


def _decoded(path: Path, data: bytes, *, roughly: bool = False) -> "Image":
    from PIL import Image

    Image.init()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            image = Image.open(io.BytesIO(data), formats=[name for name in _FORMATS if name in Image.OPEN])
            if roughly:
                image.draft(None, (1, 1))
            image.load()
    except Image.DecompressionBombError:
        raise UserError(f"{path} has too many pixels to open safely. Scale it down.") from None
    except Exception:
        # Each of Pillow's decoders fails in its own way, SyntaxError and struct.error among them.
        raise UserError(f"{path} is damaged, or is not an image. Save it again as JPEG or PNG.") from None
    return image


@lru_cache(maxsize=2**18)
def _checked(path: Path, _: tuple[int, ...]) -> Picture:
    data = _bytes(path)
    _decoded(path, data, roughly=True)
    return Picture(str(path), hashlib.sha256(data).hexdigest())


def picture_at(path: Path) -> Picture:
    """Check and hash the image at `path`. It is cached until the file changes, since each round reads it again."""
    return _checked(path, signature(path))


def pixels(picture: Picture) -> "Image":
    """The `picture` upright and in RGB, as `transformers` loads one. A file that has changed is refused."""
    from PIL import ImageOps

    path = Path(picture.path)
    data = _bytes(path)
    if hashlib.sha256(data).hexdigest() != picture.sha256:
        raise UserError(f"{path} has changed since the label file was read. Save the label file again.")
    return ImageOps.exif_transpose(_decoded(path, data)).convert("RGB")
