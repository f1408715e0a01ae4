"""One visit, or one-shot FL: each annotator uploads one sum of their answers, and the server fits a linear head.

`accounting` and `sums` are the annotator's half, and `features` and `fit` the server's. None needs torch.
"""
