from tests.server.rounds.anytime.visiting import STEPS

THREE = tuple(STEPS)[:3]


def test_a_finished_study_keeps_its_last_score_when_it_is_continued(visited):
    going = visited(THREE, rounds=1, final_wait="60s")
    for visitor in [going.start(name, once=False) for name in THREE]:
        visitor.finish()
    scored = going.study.store.record(1).curve
    going.restart(rounds=2)
    going.visits(THREE * 2)
    assert scored[-1].round == 1 and going.study.wait_for_round(2).record.curve[: len(scored)] == scored
