"""One visit: each annotator sends one noised sum of their answers, and the server fits a linear head to all of them.

`accounting` and `sums` are the annotator's half, and `features` and `fit` the server's. None needs torch.
"""
