"""The kinds of task, by the names that a study's `task` takes."""

from flead_common.learning.task import Task
from flead_common.learning.text_classification import TextClassification

TASKS: dict[str, type[Task]] = {"text_classification": TextClassification}
