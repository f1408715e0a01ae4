"""All that the live page shows: the study's status, and the sentences that go with it."""

import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

from flead_common.study.settings import Settings
from flead_server.monitoring.recent import Recent
from flead_server.monitoring.standings import Standing
from flead_server.monitoring.status import Status
from flead_server.monitoring.wording import (
    advice,
    bound_line,
    headline,
    holders_line,
    in_model_line,
    part,
    part_in_model,
    silence,
)


def overview(settings: Settings, status: Status, events: list[Recent]) -> dict[str, Any]:
    now, model = time.time(), Path(settings.model)
    return {
        **asdict(status),
        "now": now,
        "headline": headline(status, now),
        "advice": " ".join(advice(status, now)),
        "holders_line": holders_line(status) if status.privacy == "secure" else "",
        "in_model_line": in_model_line(status),
        "bound_line": bound_line(status),
        "quality_notes": status.quality.notes if status.quality else [],
        "address": str(settings.address),
        "model": model.name if model.is_absolute() else settings.model,
        "labels": settings.labels,
        "groups": {
            standing: [
                vars(each)
                | {
                    "part": part(each, status.one_visit),
                    "in_model_words": part_in_model(each, status),
                    "silence": silence(each, now),
                }
                for each in status.having(standing)
            ]
            for standing in Standing
        },
        "events": [asdict(event) for event in events],
    }
