import numpy as np
from scipy.special import ndtr, ndtri

from flead_lab.methods.gppl import preference_chances


def judged(rng, scores, count):
    """Pairs of rows, winner first, as the model itself would draw them."""
    pairs = rng.integers(len(scores), size=(count, 2))
    first_wins = rng.random(count) < ndtr((scores[pairs[:, 0]] - scores[pairs[:, 1]]) / np.sqrt(2))
    return np.where(first_wins[:, None], pairs, pairs[:, ::-1])


def test_it_recovers_a_curved_score_on_new_items():
    rng = np.random.default_rng(0)
    features = rng.uniform(-2, 2, (300, 2)) * [1, 1000]
    truth = 2 * np.cos(2 * features[:, 0]) + features[:, 1] / 1000
    pairs, gaps = np.stack([features[200:250], features[250:]], axis=1), truth[200:250] - truth[250:]
    both_ways = np.concatenate([pairs, pairs[:, ::-1]])
    found = preference_chances(features[:200], judged(rng, truth[:200], 3000), both_ways, inducing=60)
    chances, reversed_chances = np.split(found, 2)
    assert np.corrcoef(ndtri(chances), gaps)[0, 1] > 0.97
    assert np.abs(chances - ndtr(gaps / np.sqrt(2))).mean() < 0.06
    assert np.allclose(chances + reversed_chances, 1)


def test_more_agreeing_votes_make_it_surer():
    items = np.array([[0.0], [1.0]])
    chances = [preference_chances(items, np.tile([0, 1], (votes, 1)), items[None])[0] for votes in (0, 1, 20)]
    assert chances[0] == 0.5 < chances[1] < chances[2] < 1
