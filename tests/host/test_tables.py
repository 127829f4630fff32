from host.tables import format_table

ROWS = [("run", "hits"), ("long name", "7")]


def test_columns_align_left_by_default():
    assert format_table(ROWS) == "run        hits\nlong name  7"


def test_columns_after_text_column_count_align_right():
    assert format_table(ROWS, text_column_count=1) == "run        hits\nlong name     7"


def test_markup_and_emoji_codes_are_literal():
    assert format_table([("[bold]a[/bold]", ":smile:")]) == "[bold]a[/bold]  :smile:"


def test_control_characters_are_escaped():
    table = format_table([("a\x1b[2J\nb",)])
    assert table.isprintable() and table.startswith("a") and table.endswith("b")


def test_long_cell_is_neither_wrapped_nor_truncated():
    cell = "word " * 100 + "end"
    assert format_table([(cell, "1")]) == f"{cell}  1"


def test_double_width_characters_keep_columns_aligned():
    assert format_table([("沸騰", "1"), ("a", "2")]) == "沸騰  1\na     2"


def test_no_rows_give_an_empty_string():
    assert format_table([]) == ""
