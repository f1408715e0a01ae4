import pytest

from flead_lab.evaluation.wording import aligned, contrast, figure, p_figure


@pytest.mark.parametrize(
    ("gap", "shown"), [(-0.0003, "-0.0003"), (0.00002, "+0.00002"), (0.0123, "+0.012"), (0, "0.000"), (-1e-16, "0.000")]
)
def test_a_difference_keeps_its_sign_and_reads_as_zero_only_if_there_is_none(gap, shown):
    assert figure(gap, signed=True) == shown


@pytest.mark.parametrize(
    ("p", "shown"), [(100 / 2001, "p < 0.05"), (0.05, "p = 0.050"), (0.0494, "p = 0.049"), (0.0009, "p < 0.001")]
)
def test_a_p_is_shown_on_its_own_side_of_the_threshold(p, shown):
    assert p_figure(p) == shown


def test_a_narrow_win_shows_figures_that_differ():
    methods = {
        "flead": {"macro_f1": {"mean": 0.7001}, "cross_entropy": {"mean": 0.5001}},
        "majority": {"macro_f1": {"mean": 0.7004}, "cross_entropy": {"mean": 0.5004}},
    }
    gaps = {"macro_f1": {"outcome": "noise", "p": 0.9}, "cross_entropy": {"outcome": "better", "p": 0.04998}}
    assert contrast(methods, "flead", "majority", gaps) == (
        "FLEAD beats the majority vote in cross-entropy (0.5001 against 0.5004, p < 0.05), and is within noise of it "
        "in macro-F1 (0.700 against 0.700, p = 0.900)."
    )


def test_wide_characters_line_up_markup_stays_text_and_no_line_wraps():
    rows = [["", "Items"], ["猫", "1"], ["[b]a\nb[/]", "12"], ["x", ""]]
    assert aligned(rows) == ["           Items", "猫             1", "[b]a b[/]     12", "x"]
    assert aligned([["word " * 200, "1"]]) == [f"{'word ' * 200} 1"]
