"""Each comparison of docs/benchmarks.md: its data and its plan."""

from dataclasses import dataclass, field, replace

from benchmarks.public_sets import ONE_THREAD, RUNS, data_folder, read, some
from flead_lab.compare.comparison import compare
from flead_lab.compare.plan import Plan
from flead_lab.evaluation.results import Results

FOUR = ("flead", "majority", "soft", "multi-task")
HEAD = {"tuning": "head"}
AS_MEASURED = {"start": "random", "order_weight": 0}
"""Those of the stored figures, where the defaults differ."""
MULTILINGUAL = {"model": "FacebookAI/xlm-roberta-base"}


@dataclass(frozen=True)
class Experiment:
    title: str
    file: str
    plan: Plan
    test: str | None = None
    groups: tuple[int | None, int | None] = (None, None)
    """How many items, or sentences, of the file and of the test file are used. None: all."""
    task: str = field(default="text_classification", kw_only=True)

    def run(self) -> Results:
        files = [name and read(data_folder(), name, task=self.task) for name in (self.file, self.test)]
        pooled, test = (some(file, most) if most else file for file, most in zip(files, self.groups, strict=True))
        plan = replace(self.plan, settings={"task": self.task, **AS_MEASURED, **self.plan.settings})
        return compare(pooled, plan, test=test, name=self.title, runs=RUNS, hardware=ONE_THREAD, say=print)


ENGLISH = "SentiMP English", "sentimp/uk_extended_without_discarded.csv"
SPANISH = "SentiMP Spanish", "sentimp/sp_extended_without_discarded.csv"
CONVABUSE = "ConvAbuse", "convabuse/ConvAbuseEMNLPfull.csv"
BREXIT, BREXIT_TEST = ("HS-Brexit", "lewidi2023/HS-Brexit_train.json"), "lewidi2023/HS-Brexit_test.json"

ALL, THREE = ("all",), FOUR[:3]
SMALL = {**HEAD, "model": "distilbert/distilroberta-base"}
CROWD = {"preset": "crowd"}


def _task(title: str, stem: str, ending: str, settings: dict, **options) -> Experiment:
    """`stem` leads up to 'train', and `ending` is what the test file has in its place."""
    plan = Plan(**{"methods": THREE, "settings": settings, **options.pop("plan", {})})
    return Experiment(title, f"{stem}train{ending[ending.index('.') :]}", plan, stem + ending, **options)


SOFTMAX = {"methods": ("flead", "majority", "soft-softmax"), "soft_target": "softmax"}
EXPERIMENTS = {
    "english-flead": Experiment(*ENGLISH, Plan(methods=FOUR[:1])),
    "english-lora": Experiment(*ENGLISH, Plan(methods=FOUR, only_folds=[0])),
    "spanish-lora": Experiment(*SPANISH, Plan(methods=FOUR, settings=MULTILINGUAL, only_folds=[0])),
    "convabuse-lora": Experiment(*CONVABUSE, Plan(methods=FOUR, folds=3, only_folds=[0]), groups=(900, None)),
    "brexit-lora": Experiment(*BREXIT, Plan(methods=FOUR), BREXIT_TEST),
    "english-head": Experiment(*ENGLISH, Plan(methods=ALL, settings=HEAD)),
    "spanish-head": Experiment(*SPANISH, Plan(methods=ALL, settings=HEAD | MULTILINGUAL)),
    "convabuse-head": Experiment(
        *CONVABUSE, Plan(methods=ALL, settings=HEAD, folds=3, only_folds=[0]), groups=(2100, None)
    ),
    "brexit-head": Experiment(*BREXIT, Plan(methods=ALL, settings=HEAD), BREXIT_TEST),
    "crowd": _task("MD-Agreement", "lewidi2023/MD-Agreement_", "test.json", HEAD | CROWD),
    "paraphrase": _task("Paraphrase", "lewidi2025/Paraphrase_", "test.json", SMALL | {"ordered": True}),
    "csc": _task("CSC", "lewidi2025/CSC_", "test.json", SMALL | CROWD | {"ordered": True}, groups=(2000, None)),
    "tags": _task(
        "Gimpel, as tags",
        "gimpel_pos/pooled/",
        "dev.csv",
        SMALL | CROWD | {"rounds": 20},
        task="token_tagging",
        plan=SOFTMAX,
    ),
    "spans": _task(
        *("Gimpel, as spans", "gimpel_pos/pooled/spans-", "dev.csv", SMALL | CROWD),
        task="span_classification",
        plan=SOFTMAX,
        groups=(120, 40),
    ),
    "humour": _task(
        "Humour", "humour/pooled/", "test.csv", SMALL, task="preference", plan={"methods": (*THREE, "gppl")}
    ),
    "labelme": Experiment("LabelMe", "labelme/pooled/train.csv", Plan(settings=CROWD, **SOFTMAX), task="features"),
    "cifar": _task(
        *("CIFAR-10H", "cifar10h/pooled/", "test.csv", {"model": "microsoft/resnet-18"}),
        task="images",
        plan={"clients": 10},
        groups=(2000, 1000),
    ),
}
