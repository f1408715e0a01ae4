"""The kinds of task, by the names that a study's `task` takes."""

from flead_common.learning.features import Features
from flead_common.learning.images import Images
from flead_common.learning.preference import Preference
from flead_common.learning.span_classification import SpanClassification
from flead_common.learning.task import Task
from flead_common.learning.text_classification import TextClassification
from flead_common.learning.token_tagging import TokenTagging

TASKS: dict[str, type[Task]] = {
    task.name: task for task in (TextClassification, SpanClassification, TokenTagging, Preference, Features, Images)
}
