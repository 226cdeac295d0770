import pytest

from eccrine.cli import build_parser
from eccrine.flags import format_for_command


@pytest.mark.parametrize(
    ("argv", "message", "expected"),
    [
        (["analyze", "a.csv"], "pass `rate_hz` or `unit`", "pass --rate or --unit"),
        (["analyze", "a.csv"], "`models`, `scr_threshold_us`", "--model, --scr-threshold"),
        (["analyze", "a.csv"], "`files.csv` has `no_such`", "`files.csv` has `no_such`"),
        (["evaluate", "phgp", "a"], "`rate_hz`, `window_s`", "the column rate_hz, --window"),
    ],
)
def test_parameters_are_replaced_with_flags_or_columns(argv, message, expected):
    assert format_for_command(message, build_parser().parse_args(argv)) == expected
