import numpy as np
import pytest

from flead.api.study import read_items
from flead_common.errors import UserError
from flead_common.one_visit.selection import select
from flead_server.report.facts import read_report
from flead_server.texts import selection
from flead_server.texts.selection import most_informative
from flead_server.texts.vectors import TextVectors
from tests.support.served import FOUR, texts, unlabelled


@pytest.mark.slow
def test_the_model_chooses_new_texts_by_the_vectors_that_the_server_reads(one_visit, monkeypatch):
    rows, served, calls = texts(100), one_visit(*FOUR[:3]), []
    folder, settings = served.study.folder, served.study.settings
    items = read_items(unlabelled(rows), None, settings)
    served.add(rows[:40])
    with pytest.raises(UserError, match="no model to choose with yet"):
        most_informative(folder, items, 10)
    served.serve()
    served.send(rows[:40], *FOUR[:3])
    served.settle(1)
    assert most_informative(folder, items, 60) == items[40:]

    monkeypatch.setattr(selection, "select", lambda *given: calls.append(given) or select(*given))
    first = most_informative(folder, items, 10)
    assert served.operator.add(unlabelled(rows), choose=10).added == 10
    report = read_report(folder)
    assert report["design"]["chosen_batches"] == [2] and not report["privacy"]["subtracted_leavers"]
    second = most_informative(folder, items, 10)
    assert first == [items[40 + at] for at in sorted(select(*calls[0]))]
    assert len({item.texts for item in [*items[:40], *first, *second]}) == 60
    (read := TextVectors(served.files, settings)).read_texts()
    _, vectors, _, known, _ = calls[2]
    np.testing.assert_allclose(vectors[:known], read.vectors(), atol=1e-4)


@pytest.mark.parametrize(("count", "message"), [(5, "trains in rounds"), (0, "1 or more")])
def test_a_choice_that_cannot_be_made_is_refused(texts_study, count, message):
    with pytest.raises(UserError, match=message):
        most_informative(texts_study("ann", "bo", "cy").folder, [], count)
