import shutil
import threading
from dataclasses import asdict
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, HTTPServer

import huggingface_hub
import pytest
import torch
from safetensors.torch import load_file

from flead_common.errors import FleadError, UserError
from flead_common.learning.fitting import logits_of
from flead_common.learning.network import Base, Network
from flead_common.study.model_pin import ModelPin, fetch_model, pin_model
from flead_common.study.schema import build
from flead_common.study.training_config import TrainingConfig
from tests.support.tiny import LABELS


def test_a_copy_must_be_the_pinned_model_file_for_file(unloadable_model, tmp_path):
    pin, copy = pin_model(str(unloadable_model), None, tmp_path), shutil.copytree(unloadable_model, tmp_path / "copy")
    (copy / "README.md").write_text("Notes do not count.")
    assert fetch_model(pin, copy) == copy
    (copy / "tokenizer.json").write_text("{}")
    with pytest.raises(UserError, match=r"tokenizer\.json is not part of it"):
        fetch_model(pin, copy)


def pickled_copy(model, folder, **more):
    shutil.copytree(model, folder, ignore=shutil.ignore_patterns("*.safetensors"))
    torch.save({**load_file(model / "model.safetensors"), **more}, folder / "pytorch_model.bin")
    return folder


def test_a_model_with_only_a_pickle_is_pinned_by_its_hash_and_gives_the_same_logits(tiny_model, tmp_path):
    pin = pin_model(str(folder := pickled_copy(tiny_model, tmp_path / "model")), None, tmp_path)
    assert "pytorch_model.bin" in build(ModelPin, asdict(pin)).files
    networks = (
        Network(Base("text_classification", each, "", LABELS), TrainingConfig())
        for each in (fetch_model(pin), tiny_model)
    )
    assert torch.equal(*(logits_of(network, [("a great film",)]) for network in networks))
    (folder / "pytorch_model.bin").write_bytes(b"other")
    with pytest.raises(UserError, match=r"pytorch_model\.bin is missing or differs"):
        fetch_model(pin)


def test_a_pickle_that_holds_more_than_tensors_is_refused(tiny_model, tmp_path):
    folder = pickled_copy(tiny_model, tmp_path / "model", extra=Fraction(1, 2))
    with pytest.raises(UserError, match="does not open"):
        Network(Base("text_classification", folder, "", LABELS), TrainingConfig())


def test_a_pickle_beside_safetensors_is_no_part_of_the_model(unloadable_model, tmp_path):
    pin, copy = pin_model(str(unloadable_model), None, tmp_path), shutil.copytree(unloadable_model, tmp_path / "copy")
    (copy / "pytorch_model.bin").touch()
    assert fetch_model(pin, copy) == copy and pin_model(str(copy), None, tmp_path).files == pin.files


def test_missing_weights_and_folders_are_refused(tmp_path):
    (tmp_path / "config.json").touch()
    with pytest.raises(UserError, match="has neither"):
        pin_model(".", None, tmp_path)
    with pytest.raises(UserError, match="does not exist"):
        pin_model("./absent", None, tmp_path)


@pytest.mark.parametrize("is_by_commit", [False, True])
def test_without_a_connection_an_earlier_download_is_pinned(is_by_commit, unloadable_model, tmp_path, monkeypatch):
    repository, commit = tmp_path / "models--maker--encoder", "a" * 40
    shutil.copytree(unloadable_model, repository / "snapshots" / commit)
    if not is_by_commit:
        (repository / "refs").mkdir()
        (repository / "refs" / "main").write_text(commit)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    pin = pin_model("maker/encoder", None, tmp_path)
    assert (pin.revision, fetch_model(pin)) == (commit, repository / "snapshots" / commit)
    with pytest.raises(UserError, match="could not get 'maker/other'"):
        pin_model("maker/other", None, tmp_path)
    with pytest.raises(UserError, match="could not get 'maker/encoder'"):
        fetch_model(ModelPin(pin.name, "b" * 40, pin.files))


@pytest.mark.parametrize(
    ("status", "code", "exit_status", "words"),
    [(401, "GatedRepo", 2, "hf auth login"), (404, "RepoNotFound", 2, "could not get"), (503, "", 1, "could not get")],
)
def test_a_refusal_is_the_users_to_fix_and_an_outage_is_not(status, code, exit_status, words, tmp_path, monkeypatch):
    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(status)
            self.send_header("X-Error-Code", code)
            self.send_header("Content-Length", "0")
            self.end_headers()

    monkeypatch.setattr("huggingface_hub.utils._http.time.sleep", lambda _: None)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    with HTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{hub.server_port}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
        monkeypatch.setattr(huggingface_hub.constants, "HUGGINGFACE_CO_URL_TEMPLATE", url)
        with pytest.raises(FleadError, match=words) as raised:
            fetch_model(ModelPin("maker/encoder", "a" * 40, {"config.json": ""}))
        hub.shutdown()
    assert raised.value.exit_status == exit_status
