"""What follows from the values that a study's settings and its kits' terms both hold."""

from collections.abc import Mapping

from flead_common.study.labels import LabelRules


class Agreed:
    labels: tuple[str, ...]
    aliases: Mapping[str, str]
    discard: tuple[str, ...]
    class_counts: bool

    @property
    def rules(self) -> LabelRules:
        return LabelRules(self.labels, self.aliases, self.discard)

    @property
    def counted_classes(self) -> int:
        return len(self.labels) if self.class_counts else 0
