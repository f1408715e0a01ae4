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
SETTINGS = {"labels": "praise,question,complaint", "model": "distilbert/distilroberta-base"}
