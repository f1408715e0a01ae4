import argparse
import json
import re
import shlex
from pathlib import Path

import pytest

from flead.cli.file_flags import add_file_flags, add_show_flag, read_options
from flead_common.errors import UserError
from flead_common.study.labels import LabelRules
from flead_common.tables import ReadOptions, read_items, read_labels, read_pooled


def offers(message):
    """Each condition of a message, with its flags as a shell would pass them on."""
    return {found[1]: shlex.split(found[2]) for found in re.finditer(r"(?m)^  If (.*), pass ([\"'].*)$", str(message))}


def options_of(flags, task="text_classification"):
    add_file_flags(parser := argparse.ArgumentParser())
    add_show_flag(parser)
    return read_options(parser.parse_args(flags, argparse.Namespace(task=task)))


class Files:
    """Reads content from a file whose name gives no hint of its format. A list or a dict is written as JSON."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, content, name="labels"):
        if isinstance(content, Path):
            return content
        if not isinstance(content, str | bytes):
            content = json.dumps(content)
        path = self.folder / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def read(self, content, labels=("pos", "neg"), **options):
        rules = labels if isinstance(labels, LabelRules) else LabelRules(tuple(labels))
        return read_labels(self.write(content), rules, ReadOptions(**options))

    def rows(self, *arguments, **options):
        return [(*example.texts, example.label) for example in self.read(*arguments, **options).examples]

    def refusal(self, *arguments, **options):
        with pytest.raises(UserError) as caught:
            self.read(*arguments, **options)
        return str(caught.value)

    def pooled(self, content, labels=None, **options):
        return read_pooled(self.write(content), labels and LabelRules(tuple(labels)), ReadOptions(**options))

    def followed(self, content, *answers, labels=None, task="text_classification"):
        """The pooled reading once, at each refusal, the offers that have the next words in them are taken."""
        flags, answers = [], list(answers)
        while answers:
            with pytest.raises(UserError) as caught:
                self.pooled(content, labels, **vars(options_of(flags, task)))
            for question in str(caught.value).split("\nAlso, "):
                words = answers.pop(0)
                flags += next(given for condition, given in offers(question).items() if words in condition)
        return self.pooled(content, labels, **vars(options_of(flags, task)))

    def votes(self, *arguments, **options):
        pooled = self.pooled(*arguments, **options)
        return {
            name: {pooled.items[item].texts[-1]: label for item, label in pooled.votes(name).items()}
            for name in pooled.annotations
        }

    def items(self, content, name="items", **options):
        return [(item.id, *item.texts) for item in read_items(self.write(content, name), ReadOptions(**options))]


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    return Files(tmp_path_factory.mktemp("reading"))
