"""What a new study that hands out its texts starts from."""

import pytest

from flead import Study
from flead.cli.provision import provision
from flead_common.study.presets import ENGLISH_MODEL, MULTILINGUAL_MODEL, for_new_study, is_english, settings_from
from flead_server.storage.folder import StudyFolder

ENGLISH = ["The bus was late again, and nobody told us.", "@council thanks for fixing the lights! https://t.co/x"]
OTHERS = {
    "Spanish": ["No me gusta nada lo que ha dicho el ministro.", "Gracias a todos por venir #thebest"],
    "Greek": ["Η κυβέρνηση δεν ακούει τους πολίτες. RT the news"],
    "German": ["Was ist in der Stadt los? Ich habe davon noch nichts gehört, und niemand sagt uns etwas darüber."],
    "Chinese": ["今天的公交车又晚点了 the bus"],
}


@pytest.mark.parametrize(("texts", "expected"), [(ENGLISH, True), *((each, False) for each in OTHERS.values())])
def test_english_is_told_from_other_languages(texts, expected):
    assert is_english(texts) == expected


@pytest.mark.parametrize(
    ("given", "tuning", "overlap"),
    [
        ({}, "linear", 3),
        ({"task": "multi_label", "rounds": "1", "holdout": "0", "sample": "", "deadline": "14d"}, "linear", 3),
        ({"tuning": "linear", "rounds": 2}, "linear", 3),
        ({"rounds": 2}, "lora", None),
        ({"lora_rank": 4}, "lora", None),
        ({"start": "linear"}, "lora", None),
        ({"preset": "crowd"}, "lora", None),
        ({"tuning": "head", "overlap": 2}, "head", 2),
        ({"task": "token_tagging"}, "lora", None),
        ({"task": "images"}, "head", None),
        ({"has_texts": False}, "lora", 3),
    ],
)
def test_it_takes_one_visit_unless_the_task_or_a_setting_calls_for_rounds(given, tuning, overlap):
    settings = settings_from(for_new_study({"labels": "a,b", "has_texts": "true", **given}))
    assert (settings.tuning, settings.overlap) == (tuning, overlap)
    assert (settings.model == ENGLISH_MODEL) == (tuning == "linear")


@pytest.mark.parametrize(("texts", "model"), [(ENGLISH, ENGLISH_MODEL), (OTHERS["Spanish"], MULTILINGUAL_MODEL)])
def test_init_chooses_the_model_by_the_language_and_states_the_bound_and_the_licence(flead, tmp_path, texts, model):
    (tmp_path / "texts.txt").write_text("\n".join(texts), encoding="utf-8")
    said = " ".join(flead("init", tmp_path / "study", "--labels=a,b", "--texts", tmp_path / "texts.txt").split())
    settings = Study(tmp_path / "study").settings
    assert (settings.model, settings.rounds, settings.question) == (model, 1, None)
    assert ("--preset one-visit" in said) == (model == MULTILINGUAL_MODEL)
    assert "20.1 times" in said and "non-commercial" in said and "set question" in said


def test_a_named_preset_stands_with_a_warning(tmp_path, caplog):
    study = Study.create(tmp_path / "study", ["a", "b"], texts=OTHERS["Spanish"], preset="one-visit")
    assert study.settings.model == ENGLISH_MODEL and "do not look English" in caplog.text


def test_a_settings_file_makes_one_visit_of_a_new_study_and_leaves_an_existing_one_alone(tmp_path, unloadable_model):
    (source := tmp_path / "settings.yaml").write_text(f"labels: [a, b]\nmodel: {unloadable_model}\nhas_texts: true\n")
    assert provision(new := StudyFolder(tmp_path / "new"), source) and not provision(new, source)
    assert new.settings().one_visit

    Study.create(tmp_path / "old", ["a", "b"], has_texts=True, model=unloadable_model, tuning="lora", overlap=2)
    provision(old := StudyFolder(tmp_path / "old"), source)
    assert (old.settings().tuning, old.settings().overlap) == ("lora", 2)
