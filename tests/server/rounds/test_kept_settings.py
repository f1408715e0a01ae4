from flead_common.study import settings, training_config
from tests.server.withdrawal.playing import play, trained


def test_a_study_keeps_what_its_empty_settings_meant_when_the_defaults_change(scripted_study, monkeypatch):
    rates = {}

    def answer(name, asked):
        rates[asked.round] = asked.training_config.rate, asked.training_config.epochs
        return trained(name, asked)

    study = play(scripted_study("ana", "bo", rounds=1, server_optimizer="fedadam"), answer=answer)
    monkeypatch.setitem(training_config.TUNING_DEFAULTS, "lora", {"learning_rate": 0.5, "local_epochs": 9})
    monkeypatch.setitem(settings.SERVER_RATES, "fedadam", 7.0)
    study.set(rounds=2)
    play(study, answer=answer).set(rounds=3, learning_rate=0.01)
    play(study, answer=answer)
    assert rates == {1: (1.5e-3, 1), 2: (1.5e-3, 1), 3: (0.01, 1)}
    assert study.store.record(3).training["server_learning_rate"] == 0.003
