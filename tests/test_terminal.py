"""The tables in a terminal of 80 columns."""

from pathlib import Path

from networks import LIN_LABELS, LIN_SAMPLES, Lin


def test_the_table_shows_both_figures(audit):
    ran = audit(Lin(), LIN_SAMPLES, [0, 0, 1], "--eps", "0.1,0.4")
    rows = [line.split() for line in ran.stdout.splitlines()]
    assert ["eps", "dB", "regular", "norm", "phase", "norm", "magnitude", "norm"] in rows
    (row,) = (row for row in rows if row[:2] == ["0.4", "-8.0"])
    assert row[2::3] == ["0.0", "0.0", "50.0"]  # balanced, since the classes are uneven
    assert row[4::3] == ["0.0", "0.0", "100"]


def test_an_ordinary_audit_has_one_table(audit):
    ran = audit(Lin(before=lambda z: 1e4 * z), 1e-4 * LIN_SAMPLES, LIN_LABELS)
    assert (ran.stdout.count("%:"), len(ran.stdout.splitlines()) <= 30) == (1, True)


def test_the_widest_table_fits_80_columns_uncut(audit):
    options = "--attacks", "paper,regular,phase,magnitude", "--eps", "1.23456e-11,1.23456e-6"
    ran = audit(Lin(before=lambda z: 1e6 * z), 1e-6 * LIN_SAMPLES, LIN_LABELS, *options)
    rows = [line for line in ran.stdout.splitlines() if line.startswith("1.23456e-11")]
    assert sum(row.count("100 (29-100)") for row in rows) == 15
    assert max(map(len, ran.stdout.splitlines())) <= 80


def test_file_names_stay_text(run_lin):
    Path("lin.pt").rename("[red]:smile:.pt")
    assert run_lin(checkpoint="[red]:smile:.pt").stdout.count("[red]:smile:") == 3
