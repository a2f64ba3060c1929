"""The bounded list of a source's warnings."""

from followspot.operators.source_warnings import (
    MAX_WARNING_COUNT,
    WarningLog,
    format_incomplete_reason,
)


def test_key_replaces_and_message_is_one_line():
    warnings = WarningLog()
    warnings.add_warning("a", "first")
    warnings.add_warning("a", "second\n\udcff")
    assert warnings.items == (("a", "second ?", False),)
    assert format_incomplete_reason(warnings.items) is None


def test_overflow_keeps_incomplete_mark():
    warnings = WarningLog()
    for index in range(100):
        warnings.add_warning(str(index), f"warning {index}", is_incomplete=index == 50)
    assert len(warnings.items) == MAX_WARNING_COUNT + 1
    assert format_incomplete_reason(warnings.items).endswith("warning 50")
