import numpy as np
from scipy.special import ndtr

from flead_lab.methods.gppl import fit_gppl


def judged(rng, scores, count):
    """Pairs of rows, winner first, as the model itself would draw them."""
    pairs = rng.integers(len(scores), size=(count, 2))
    first_wins = rng.random(count) < ndtr((scores[pairs[:, 0]] - scores[pairs[:, 1]]) / np.sqrt(2))
    return np.where(first_wins[:, None], pairs, pairs[:, ::-1])


def test_it_recovers_a_curved_score_on_new_items():
    rng = np.random.default_rng(0)
    features = rng.uniform(-2, 2, (300, 2)) * [1, 1000]
    truth = 2 * np.cos(2 * features[:, 0]) + features[:, 1] / 1000
    model = fit_gppl(features[:200], judged(rng, truth[:200], 3000), inducing=60)
    assert np.corrcoef(model.scores(features[200:]), truth[200:])[0, 1] > 0.97
    chances = model.probabilities(features[200:250], features[250:])
    assert np.abs(chances - ndtr((truth[200:250] - truth[250:]) / np.sqrt(2))).mean() < 0.06
    assert np.allclose(chances + model.probabilities(features[250:], features[200:250]), 1)


def test_more_agreeing_votes_make_it_surer():
    items = np.array([[0.0], [1.0]])
    chances = [fit_gppl(items, [[0, 1]] * votes).probabilities(items[:1], items[1:])[0] for votes in (0, 1, 20)]
    assert chances[0] == 0.5 < chances[1] < chances[2] < 1
