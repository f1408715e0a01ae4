"""The papers' own figures."""

SETS = ("english", "spanish", "convabuse")
MACRO_F1 = {
    "flead": ("0.868 / 0.790", "0.854 / 0.771", "0.728 / 0.719"),
    "majority": ("0.782 / 0.684", "0.716 / 0.644", "0.563 / 0.483"),
    "multi-task": ("0.833 / 0.756", "0.785 / 0.704", "0.709 / 0.695"),
}
"""Rodríguez-Barroso et al. 2024, Tables 5 and 6, for each of `SETS`: the multilingual model, then the other."""

BEST = {
    "tags": "0.767 / 1.084",
    "spans": "0.928 / 0.273, on PDIS",
    "humour": "0.557 / 0.728",
    "labelme": "0.833 / 1.691",
    "cifar": "0.769 / 0.827",
}
"""Uma et al. 2021, Table 2: the best weighted F1 and cross-entropy."""
