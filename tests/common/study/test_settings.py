import pytest

from flead_common.seeds import is_held_out
from flead_common.study.schema import build
from flead_common.study.settings import Settings
from flead_server.storage.folder import StudyFolder
from flead_server.storage.study_file import read_settings


def test_labels_stay_text_through_init_and_through_editing(flead, tmp_path):
    labels = ("yes", "no", "01", "-1", "null", "1e3", "a: b", "#x", "é'\"")
    flead("init", tmp_path / "study", f"--labels={','.join(labels)}", "--set=deadline=12h", "--set=aliases={y: yes}")
    folder = StudyFolder(tmp_path / "study")
    assert folder.settings() == build(Settings, {"labels": labels, "deadline": "720m", "aliases": {"y": "yes"}})
    (typed := tmp_path / "typed.yaml").write_text("labels: [yes, no, 01, -1]\ndiscard: [~]\n")
    assert (read_settings(typed).labels, read_settings(typed).discard) == (labels[:4], ("~",))


def test_a_lost_line_does_not_change_a_study(flead, tmp_path):
    flead("init", tmp_path, "--labels=a,b", "--set=privacy=plain")
    file = tmp_path / "study.yaml"
    file.write_text(file.read_text("utf-8").replace("\nprivacy: plain", ""), "utf-8")
    assert "lacks privacy." in " ".join(flead("status", tmp_path, status=2).split())


@pytest.mark.parametrize(
    ("assignment", "remedy"),
    [
        ("rounds=0", "a whole number from 1"),
        ("round=3", "Did you mean 'rounds'"),
        ("tuning=LoRa2", "lora or head or full"),
        ("deadline=12", "with its unit"),
        ("learning_rate=nan", "a number from"),
        ("address=https://example.org", "host:port"),
        ("address=0.0.0.0:9092", "set bind"),
        ("sample=1", "Raise sample"),
        ("privacy=none", "Use plain"),
        ("secure_sum=together", "Remove it"),
        ("secure_threshold=5", "set quorum"),
        ("secure_wait=5s", "Remove it"),
        ("aliases={y: maybe}", "label"),
    ],
)
def test_a_bad_setting_is_refused_with_its_key_and_remedy(flead, tmp_path, assignment, remedy):
    output = flead("init", tmp_path / "study", "--labels=a,b", f"--set={assignment}", status=2)
    assert f"{assignment.partition('=')[0]}:" in output and remedy in output
    assert not (tmp_path / "study").exists()


@pytest.mark.parametrize("labels", ["a", "a,a", "a,,b", ""])
def test_labels_that_cannot_work_are_refused(flead, tmp_path, labels):
    assert "labels:" in flead("init", tmp_path / "study", f"--labels={labels}", status=2)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("labels: [a, b]\nrounds: 2\nrounds: 3", "line 3: 'rounds' is set twice"),
        ("labels: [a, b", "line 1"),
        ("", "key"),
    ],
)
def test_a_broken_study_file_is_refused_with_its_place(flead, tmp_path, text, words):
    (tmp_path / "study.yaml").write_text(text)
    assert words in flead("status", tmp_path, status=2)


def test_init_never_overwrites_a_study(flead, tmp_path):
    flead("init", tmp_path, "--labels=a,b")
    assert f"{tmp_path} already" in flead("init", tmp_path, "--labels=c,d", status=2)
    assert read_settings(tmp_path / "study.yaml").labels == ("a", "b")


@pytest.mark.parametrize(("address", "bind"), [("localhost:7", "localhost:7"), ("flead.example.org:7", "[::]:7")])
def test_only_a_public_address_binds_every_interface(address, bind):
    assert str(build(Settings, {"labels": "a,b", "address": address}).listen_on) == bind


def test_everyone_holds_out_the_same_share_of_the_same_items():
    held = {number for number in range(5000) if is_held_out((f"café {number}",), 3, 0.1)}
    assert 430 < len(held) < 570
    assert held == {number for number in range(5000) if is_held_out((f" cafe\u0301\u00a0 {number}\n",), 3, 0.1)}
    assert not any(is_held_out((f"café {number}",), 3, 0.0) for number in range(5000))


def test_a_value_that_looks_like_a_flag_gets_a_hint(flead, tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        flead("init", tmp_path, "--labels", "-1,0,1")
    assert "--labels=-1,0,1" in capsys.readouterr().err
