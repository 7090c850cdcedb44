"""The tables in a terminal of 80 columns."""

from pathlib import Path

from networks import LIN_LABELS, LIN_SAMPLES, Lin


def test_the_table_shows_both_figures(audit):
    ran = audit(Lin(), LIN_SAMPLES, [0, 0, 1], "--eps", "0.1,0.4")
    rows = [line.split() for line in ran.stdout.splitlines()]
    assert ["eps", "dB", "regular", "phase", "magnitude"] in rows
    assert [row[2::2] for row in rows if row[:2] == ["0.4", "-8.0"]] == [
        ["0.0", "0.0", "50.0"],  # balanced, since the classes are uneven
        ["0.0", "0.0", "100.0"],  # normalised
        ["0.0", "0.0", "66.7"],
    ]


def test_the_widest_table_fits_80_columns_uncut(audit):
    options = "--attacks", "paper,regular,phase,magnitude", "--eps", "1.23456e-11,1.23456e-6"
    ran = audit(Lin(before=lambda z: 1e6 * z), 1e-6 * LIN_SAMPLES, LIN_LABELS, *options)
    rows = [line for line in ran.stdout.splitlines() if line.startswith("1.23456e-11")]
    assert sum(row.count("100.0 (29.2-100)") for row in rows) == 2 * 15
    assert max(map(len, ran.stdout.splitlines())) <= 80


def test_file_names_stay_text(run_lin):
    Path("lin.pt").rename("[red]:smile:.pt")
    assert run_lin(checkpoint="[red]:smile:.pt").stdout.count("[red]:smile:") == 3
