"""Two files that CIFAR-10H needs and no repository holds as they are. Each is rebuilt to the same bytes every time."""

import io
import re
import tarfile
from collections import Counter

_IMAGE = re.compile(r"[^/]+/test/([a-z]+/[0-9]{4}\.jpg)")
_LARGEST_IMAGE = 2**16
_PATH = re.compile(rb"/([a-z]+)/test_batch_index_([0-9]+)\.png")


def pack_images(repository: bytes) -> bytes:
    """The test images in an archive of a whole repository, as a tar with no dates or owners."""
    images = {}
    with tarfile.open(fileobj=io.BytesIO(repository), mode="r:*") as archive:
        for member in archive:
            name = _IMAGE.fullmatch(member.name)
            if name and member.isfile() and member.size < _LARGEST_IMAGE and (file := archive.extractfile(member)):
                images[name[1]] = file.read()
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for path in sorted(images):
            entry = tarfile.TarInfo(path)
            entry.size = len(images[path])
            archive.addfile(entry, io.BytesIO(images[path]))
    return packed.getvalue()


def index_images(paths: bytes) -> bytes:
    """The image for each row of the counts, from a list that gives each test image's number and class.

    The JPEG copies are numbered within their class, and are taken to keep the test set's order.
    """
    classes = {int(number): name.decode() for name, number in _PATH.findall(paths)}
    lines, seen = ["test_index,class,jpeg\n"], Counter[str]()
    for number, name in sorted(classes.items()):
        lines.append(f"{number},{name},{name}/{seen[name]:04}.jpg\n")
        seen[name] += 1
    return "".join(lines).encode()
