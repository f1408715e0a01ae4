"""How often the open sample's 95% interval covers the true alpha. `python -m benchmarks.alpha_interval`

Each item's label probabilities are Dirichlet, for which the true nominal alpha is 1 / (1 + concentration).
"""

import numpy as np

from flead_common.scoring.votes import alpha_interval

STUDIES = 1000
ALPHA = 0.4
SHARES = {"Three even labels": [1 / 3] * 3, "Two labels, one with 13% of the votes": [0.87, 0.13]}


def main() -> None:
    rng = np.random.default_rng(0)
    for name, shares in SHARES.items():
        for items, annotators in [(30, 3), (30, 6), (100, 3)]:
            chances = rng.dirichlet(np.multiply(shares, 1 / ALPHA - 1), (STUDIES, items))
            found = [alpha_interval(votes[:, None]) for votes in rng.multinomial(annotators, chances)]
            low, high = np.array([each for each in found if each]).T
            covered, width = np.mean((low <= ALPHA) & (high >= ALPHA)), np.median(high - low)
            print(f"{name}, {items} texts, {annotators} annotators: {covered:.1%} of {len(low)}, width {width:.2f}")


if __name__ == "__main__":
    main()
