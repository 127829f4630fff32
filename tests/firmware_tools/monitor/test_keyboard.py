from firmware_tools.monitor.keyboard import apply_keys


def test_keys_edit_and_complete_lines():
    assert apply_keys(input_line="mar", keys="k hx\x7fi\r\nack\x1bdisarm\nar") == (["mark hi", "disarm"], "ar")
