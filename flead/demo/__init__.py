"""The demo's sample and settings.

A language model wrote the messages in `sample.csv`, and labelled them three times, each time with another outlook. They
are model-written and model-labelled: no person sent or annotated them.
"""

from pathlib import Path

SAMPLE = Path(__file__).with_name("sample.csv")
GUIDELINES = Path(__file__).with_name("guidelines.md")
ANNOTATORS = ("literal", "wary", "generous")
"""The sample's label columns."""
HELPER = "partner"
"""Holds the key to the secure sums, and labels nothing."""
SETTINGS = {
    "labels": "praise,question,complaint",
    "model": "distilbert/distilroberta-base",
}
IN_ROUNDS = {
    "tuning": "lora",
    "rounds": "4",
    "holdout": "0.2",
    "rate_decay": "1",
}
YOU = "you"
SETTINGS_WITH_YOU = {"open_sample": "5", "min_annotators": "4"}
FROM_A_LINK = {"tuning": "linear", "items_each": "12", "completion_code": "DEMO-DONE"}
"""Links need a one-visit study."""
NEW_TEXTS = (
    "The lamp is gorgeous and it came so quickly.",
    "Do you open on Sundays?",
    "The handle snapped off after a week.",
    "Why is my refund taking so long?",
    "Tasty pizza, shame about the wait.",
)
