"""The papers' own figures."""

SETS = ("english", "spanish", "convabuse")
MACRO_F1 = {
    "flead": ("0.868 / 0.790", "0.854 / 0.771", "0.728 / 0.719"),
    "majority": ("0.782 / 0.684", "0.716 / 0.644", "0.563 / 0.483"),
    "majority-class": ("0.227", "0.220", "0.463"),
    "ensemble": ("0.778 / 0.701", "0.723 / 0.678", "0.663 / 0.593"),
    "multi-label": ("0.792 / 0.731", "0.788 / 0.683", "0.690 / 0.688"),
    "multi-task": ("0.833 / 0.756", "0.785 / 0.704", "0.709 / 0.695"),
    "fl-random": ("0.835", "0.832", "0.711"),
    "multi-agg": ("0.837", "0.788", "0.715"),
    "best-annotator": ("0.812", "0.801", "0.552"),
}
"""Rodríguez-Barroso et al. 2024, Tables 5, 6 and 8, for each of `SETS`: the multilingual model, then the other."""

BEST = {
    "tags": "0.767 / 1.084",
    "spans": "0.928 / 0.273, on PDIS",
    "humour": "0.557 / 0.728",
    "labelme": "0.833 / 1.691",
    "cifar": "0.769 / 0.827",
}
"""Uma et al. 2021, Table 2: the best weighted F1 and cross-entropy."""
