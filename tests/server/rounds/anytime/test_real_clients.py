"""Five clients that train a tiny model with `--once`, one after another, against the same study in clear."""

import numpy as np
import pytest

NAMES = ("ana", "ben", "cy", "dee", "eve")


def flat(weights):
    return np.concatenate([weights[name].ravel() for name in sorted(weights)])


@pytest.mark.parametrize(("tuning", "rounds", "labels"), [("linear", 1, 300), ("lora", 2, 40)])
def test_the_model_is_the_plain_one(new_study, tiny_model, flead, tuning, rounds, labels):
    settings = {"tuning": tuning, "rounds": rounds, "weighting": "examples", "final_wait": "0.01s"}
    secure, plain = (
        new_study(tiny_model, privacy=privacy, secure_wait="0.01s", **settings).start_from_model().invite(*NAMES)
        for privacy in ("secure", "plain")
    )
    for study, visits in ((secure, NAMES[:-1]), (plain, ())):
        for number, name in enumerate(NAMES):
            study.labels(name, labels + 15 * number)
        server = study.server()
        for name in visits:
            assert "You are registered" in flead(*study.client_command(name, "--once"))
        for number in range(1, rounds + 1):
            for name in NAMES[::-1]:
                flead(*study.client_command(name, "--once"))
            assert study.wait_for_round(number).record.members == NAMES
        server.finish()

    assert len(secure.audit("connected")) == 4 + 5 * rounds
    assert np.abs(flat(secure.store.open(1).weights) - flat(secure.store.open(0).weights)).max() > 1e-4
    assert flat(secure.store.open(1).weights) == pytest.approx(flat(plain.store.open(1).weights), rel=1e-5, abs=1e-7)
    assert flat(secure.store.open(rounds).weights) == pytest.approx(flat(plain.store.open(rounds).weights), abs=1e-4)
    ours, theirs = secure.status().curve[0], plain.status().curve[0]
    assert (ours.labels, ours.annotators) == (theirs.labels, 5)
    assert ours.cross_entropy == pytest.approx(theirs.cross_entropy, abs=1e-5)
    assert "trained on" not in next(secure.path.glob("state/ben-*/sent.log")).read_text(encoding="utf-8")
    assert not list(secure.path.glob("state/*/work-v1/activations*"))
