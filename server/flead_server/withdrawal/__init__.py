"""Taking an annotator's work back out of a study. docs/withdrawal.md states the rules.

The `ledger` records the decision, `attendance` reads who was in each round, `loss` works out what must go, and
`erasure` deletes it and writes the `receipt`. `requests` holds what annotators have asked for with `flead leave`.
"""
