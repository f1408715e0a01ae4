"""`flead data`, against a loopback server. No test may leave out --mirror."""

import csv
import hashlib
import io
import json
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from flead_lab.datasets import DATASETS, Dataset, conversions, download
from flead_lab.datasets.catalogue import RemoteFile

FILES = {"a.csv": b"text,label\nfine,1\n", "b c.csv": b"text,label\npoor,0\n"}
SECOND = "/lab/toy/c0ffee/in/b%20c.csv"


class Mirror(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        body = self.server.files.get(self.path)
        status, missing = self.server.faults.get(self.path, (200, 0))
        self.send_response(404 if body is None else status)
        self.send_header("Content-Length", str(len(body or b"") + missing))
        self.end_headers()
        self.wfile.write(body or b"")

    def log_message(self, *_):
        pass


@pytest.fixture
def mirror(monkeypatch):
    sources = [
        RemoteFile(f"toy/{name}", "lab/toy", "c0ffee", f"in/{name}", hashlib.sha256(data).hexdigest())
        for name, data in FILES.items()
    ]
    monkeypatch.setitem(DATASETS, "toy", Dataset("toy", "A toy", "The makers 2020", "CC0", tuple(sources)))
    with HTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.files = {"/lab/toy/c0ffee/in/a.csv": FILES["a.csv"], SECOND: FILES["b c.csv"]}
        server.asked, server.faults = [], {}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def get(flead, mirror, tmp_path):
    place = ("--out", tmp_path, "--mirror", f"http://127.0.0.1:{mirror.server_port}/")
    return lambda *arguments, status=0: flead("data", "get", *place, *arguments, status=status)


def written(folder):
    return sorted(path.name for path in folder.rglob("*") if path.is_file())


def test_a_set_comes_with_its_credit_and_is_fetched_once(get, mirror, tmp_path):
    assert "Licence: CC0" in get("toy")
    assert {name: (tmp_path / "toy" / name).read_bytes() for name in FILES} == FILES
    assert "The makers 2020" in (tmp_path / "toy" / "CREDIT-toy.txt").read_text()
    assert json.loads(get("Toy", "--json"))["files"] == [str(tmp_path / "toy" / name) for name in FILES]
    assert len(mirror.asked) == 2


@pytest.mark.parametrize(
    ("body", "fault", "words"),
    [
        (b"<html>Sign in</html>", (200, 0), "SHA-256"),
        (None, (200, 0), "404"),
        (b"text", (503, 0), "503"),
        (b"text", (200, 9), "the connection was cut"),
        (b"text", (200, 2**40), "is over 200 MB"),
    ],
)
def test_a_wrong_answer_writes_nothing_and_a_second_try_goes_on(get, mirror, tmp_path, body, fault, words):
    mirror.files[SECOND], mirror.faults = body, {SECOND: fault}
    assert words in get("toy", status=1)
    assert written(tmp_path) == ["CREDIT-toy.txt", "a.csv"]
    mirror.files[SECOND], mirror.faults, mirror.asked = FILES["b c.csv"], {}, []
    get("toy")
    assert mirror.asked == [SECOND]


def test_an_edited_file_is_replaced_only_on_request(get, tmp_path):
    get("toy")
    (edited := tmp_path / "toy" / "a.csv").write_text("mine")
    assert "--force" in get("toy", status=2)
    assert edited.read_text() == "mine"
    get("toy", "--force")
    assert edited.read_bytes() == FILES["a.csv"]


def test_a_wrong_name_or_mirror_is_explained(get, flead):
    assert "'sentimp'?" in get("sentimpp", status=2)
    assert "--mirror: 'a-folder'" in get("toy", "--mirror", "a-folder", status=2)
    assert "CC BY-SA 4.0" in flead("data", "list")


def repository(images):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as archive:
        for name, data in images:
            entry = tarfile.TarInfo(f"repository-c0ffee/{name}")
            entry.size, entry.mtime = len(data), 12345
            archive.addfile(entry, io.BytesIO(data))
    return packed.getvalue()


def test_only_test_images_are_packed_and_their_order_is_no_matter():
    images = [("test/dog/0000.jpg", b"d"), ("train/cat/0000.jpg", b"t"), ("test/cat/0000.jpg", b"c")]
    packed = conversions.pack_images(repository(images))
    assert packed == conversions.pack_images(repository(images[::-1]))
    with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
        assert archive.getnames() == ["cat/0000.jpg", "dog/0000.jpg"]


def test_pooled_files_are_made_once_and_edits_to_them_are_kept(get, monkeypatch, tmp_path):
    def convert(source, out):
        (out / "train.csv").write_bytes((source / "a.csv").read_bytes())

    monkeypatch.setitem(download.CONVERSIONS, "toy", convert)
    made = tmp_path / "toy" / "pooled" / "train.csv"
    assert str(made) in get("toy")
    made.write_text("mine")
    get("toy")
    assert made.read_text() == "mine"
    get("toy", "--force")
    assert made.read_bytes() == FILES["a.csv"]


@pytest.mark.slow
def test_every_public_set_arrives_whole_and_can_be_read(flead, get, mirror, tmp_path, shared_datasets):
    with (shared_datasets / "SOURCES.tsv").open() as table:
        published = {row["file"]: row for row in csv.DictReader(table, delimiter="\t")}
    for file, row in published.items():
        data, path, commit = (shared_datasets / file).read_bytes(), row["path"], row["commit"]
        if file.endswith("CSC_train.json"):
            path, commit = "LeWiDi_3-2025/CSC/CSC_train.json", published["lewidi2025/CSC_dev.json"]["commit"]
        elif file.endswith("index_derived.csv"):
            rows = [line.split(",") for line in data.decode().split()[:0:-1]]
            data = "".join(f"/data/test/{name}/test_batch_index_{at:0>4}.png,0\n" for at, name, _ in rows).encode()
            path = "data/model_data_070622/cifar10_test_dataset.csv"
        elif file.endswith(".tar"):
            with tarfile.open(shared_datasets / file) as tar:
                data = repository((f"test/{one.name}", tar.extractfile(one).read()) for one in tar if one.isfile())
            commit, path = "tar.gz", commit
        mirror.files[f"/{row['repository']}/{commit}/{path}"] = data
    get("all")
    differing = [file for file in published if (tmp_path / file).read_bytes() != (shared_datasets / file).read_bytes()]
    assert differing == ["cifar10h/cifar10_test_jpeg.tar"]
    for file, *flags in (dataset.example for dataset in DATASETS.values() if dataset.example):
        assert "Krippendorff's alpha" in flead("stats", tmp_path / file, *flags)
