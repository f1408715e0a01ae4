from flead_lab.evaluation.text_table import aligned


def test_wide_characters_line_up_markup_stays_text_and_no_line_wraps():
    rows = [["", "Items"], ["猫", "1"], ["[b]a\nb[/]", "12"], ["x", ""]]
    assert aligned(rows) == ["           Items", "猫             1", "[b]a b[/]     12", "x"]
    assert aligned([["word " * 200, "1"]]) == [f"{'word ' * 200} 1"]
