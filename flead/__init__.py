"""FLEAD: federated learning from annotators who disagree. These names are its API; see docs/lab.md."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from flead_common.errors import FleadError, UserError
    from flead_common.reading import Pooled, ReadOptions
    from flead_lab.auditing.audit import audit
    from flead_lab.bench import Hardware
    from flead_lab.comparison import compare
    from flead_lab.datasets import get_data
    from flead_lab.files import read
    from flead_lab.plan import Plan
    from flead_lab.report import write_report
    from flead_lab.results import Results
    from flead_lab.scoring import score
    from flead_lab.simulation import simulate
    from flead_lab.stats import stats
    from flead_lab.summary import summary

__all__ = [
    "FleadError",
    "Hardware",
    "Plan",
    "Pooled",
    "ReadOptions",
    "Results",
    "UserError",
    "audit",
    "compare",
    "get_data",
    "read",
    "score",
    "simulate",
    "stats",
    "summary",
    "write_report",
]

# Each is imported on first use, since every command starts by importing this package.
_HOMES = {
    "flead_common.errors": ("FleadError", "UserError"),
    "flead_common.reading": ("Pooled", "ReadOptions"),
    "flead_lab.auditing.audit": ("audit",),
    "flead_lab.bench": ("Hardware",),
    "flead_lab.comparison": ("compare",),
    "flead_lab.datasets": ("get_data",),
    "flead_lab.files": ("read",),
    "flead_lab.plan": ("Plan",),
    "flead_lab.report": ("write_report",),
    "flead_lab.results": ("Results",),
    "flead_lab.scoring": ("score",),
    "flead_lab.simulation": ("simulate",),
    "flead_lab.stats": ("stats",),
    "flead_lab.summary": ("summary",),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(home), name)
        raise AttributeError(f"module 'flead' has no attribute '{name}'")
