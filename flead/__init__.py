"""FLEAD: federated learning from annotators who disagree. These names are its API; see docs/python-api.md."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from flead.api.predicting import predict
    from flead.api.study import Study
    from flead.api.taking_part import helper, take_part
    from flead_common.errors import FleadError, UserError
    from flead_common.tables import Pooled, ReadOptions
    from flead_lab.auditing.audit import audit
    from flead_lab.compare.comparison import compare
    from flead_lab.compare.plan import Plan
    from flead_lab.datasets import get_data
    from flead_lab.evaluation.results import Results
    from flead_lab.evaluation.scoring import score
    from flead_lab.evaluation.stats import stats
    from flead_lab.evaluation.summary import summary
    from flead_lab.files import read
    from flead_lab.report import write_report
    from flead_lab.simulation.runtime import Hardware
    from flead_lab.simulation.simulate import simulate

__all__ = [
    "FleadError",
    "Hardware",
    "Plan",
    "Pooled",
    "ReadOptions",
    "Results",
    "Study",
    "UserError",
    "audit",
    "compare",
    "get_data",
    "helper",
    "predict",
    "read",
    "score",
    "simulate",
    "stats",
    "summary",
    "take_part",
    "write_report",
]

# Each is imported on first use, since every command starts by importing this package.
_HOMES = {
    "flead.api.predicting": ("predict",),
    "flead.api.study": ("Study",),
    "flead.api.taking_part": ("helper", "take_part"),
    "flead_common.errors": ("FleadError", "UserError"),
    "flead_common.tables": ("Pooled", "ReadOptions"),
    "flead_lab.auditing.audit": ("audit",),
    "flead_lab.simulation.runtime": ("Hardware",),
    "flead_lab.compare.comparison": ("compare",),
    "flead_lab.datasets": ("get_data",),
    "flead_lab.files": ("read",),
    "flead_lab.compare.plan": ("Plan",),
    "flead_lab.report": ("write_report",),
    "flead_lab.evaluation.results": ("Results",),
    "flead_lab.evaluation.scoring": ("score",),
    "flead_lab.simulation.simulate": ("simulate",),
    "flead_lab.evaluation.stats": ("stats",),
    "flead_lab.evaluation.summary": ("summary",),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names:
                if home != "flead.api.taking_part" and not home.startswith("flead_common"):
                    import_module("flead_common.install").require_full(f"flead.{name}")
                return getattr(import_module(home), name)
        raise AttributeError(f"module 'flead' has no attribute '{name}'")

    def __dir__() -> list[str]:
        return __all__
