"""The former names of `ambiguity`, until flead/terminal/choosing_columns.py imports from there."""

from flead_common.tables.ambiguity import AmbiguousColumns as UnsettledColumns
from flead_common.tables.ambiguity import Question

__all__ = ["Question", "UnsettledColumns"]
