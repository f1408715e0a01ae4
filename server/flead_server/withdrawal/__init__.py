"""Taking an annotator's work back out of a study. docs/privacy.md#withdrawal states the rules.

`membership.ledger` records the decision, `loss` reads who was in each round and works out what must go, and `erasure`
deletes it. `notices` words the operator's forecast and the annotator's receipt.
"""
