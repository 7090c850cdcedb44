"""The files that an audit writes."""

import base64
import csv
import io
import json
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import numpy as np
import pytest
from markdown_it import MarkdownIt
from matplotlib.image import imread
from summaries import HOSTILE_NAMES, curve, save, save_full, summary_of

from cvaudit.reports.files import REPORT_NAMES
from cvaudit.reports.findings import class_tables
from cvaudit.reports.notebook import html_fragment
from cvaudit.results.metrics import Metrics
from cvaudit.results.summary import json_schema, read_summary

ROOT = Path(__file__).parents[1]


def sheet(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_a_run_writes_reports_that_report_writes_again(cli, run_lin):
    run_lin("--out", "out", "--eps", "0.1,0.4")
    reports = {path: path.read_bytes() for name in REPORT_NAMES if (path := Path("out", name)).exists()}
    assert {path.suffix for path in reports} == {".html", ".md", ".csv", ".svg"}
    assert b"data:image" not in reports[Path("out/report.html")]
    for path in reports:
        path.unlink()
    assert cli("report", "out").code == 0
    assert {path: path.read_bytes() for path in reports} == reports


def test_the_sheets_hold_the_figures(cli):
    cli("report", save("out", {("phase", 1): "rrr?w", ("phase", 2): "rbb?w"}, [0, 0, 1, 1, 1], names=["a", "b"]))
    row = sheet("out/results.csv")[1]
    columns = (
        "eps",
        "robust",
        "inconclusive",
        "accuracy",
        "balanced_accuracy",
        "normalised_accuracy",
        "median_break_eps",
    )
    assert [float(row[column]) for column in columns] == [2, 1, 1, 0.2, 0.25, 0.25, 2]
    assert (float(row["accuracy_high"]), row["auroc"]) == (pytest.approx(0.7164, abs=1e-4), "")
    recalls = [(row["class"], round(float(row["recall"]), 2)) for row in sheet("out/classes.csv")]
    assert recalls == [("a", 1), ("a", 0.5), ("b", 0.33), ("b", 0)]
    samples = [(row["phase_break_eps"], row["phase_outcomes"]) for row in sheet("out/samples.csv")]
    assert samples == [("", "rr"), ("2.0", "rb"), ("2.0", "rb"), ("", "??"), ("", "ww")]


def test_the_sheet_of_samples_has_every_number_as_it_is(cli):
    labels = np.arange(20_000) % 12
    path = save(
        "out", {("phase", 1): "w" + "r" * 19_999}, labels, names=[f"é,{n}" for n in range(12)], groups=labels * 91
    )
    summary = json.loads(Path(path).read_text())
    summary["per_sample"]["prediction"][0] = -1
    Path(path).write_text(json.dumps(summary))
    cli("report", "out")
    rows = sheet("out/samples.csv")
    for column in ("id", "group", "label", "prediction"):
        assert [row[column] for row in rows] == list(map(str, summary["per_sample"][column]))
    assert rows[-1]["class"] == "é,7"


@pytest.mark.parametrize("letters", ["w", "r", "b", "?", "wwww"])
@pytest.mark.parametrize("eps", [0, 1e-30])
def test_degenerate_audits_have_reports(cli, letters, eps):
    save("out", {("phase", eps): letters}, groups=[7] * len(letters))
    assert (cli("report", "out").code, cli("compare", "out", "out", "--out", "both").code % 3) == (0, 0)
    for page in ("out/report.html", "both/report.html"):
        assert not re.search(r"\b(nan|inf)\b", Path(page).read_text("utf-8"))


def test_names_stay_text_in_every_format(cli):
    save_full("out")
    shown = cli("report", "out").stdout
    assert ("[bold]" in shown, "\x1b" in shown) == (True, False)
    assert sorted(path.name for path in Path("out").iterdir()) == sorted([*REPORT_NAMES, "summary.json", "gallery.npz"])
    for name in ("curves.svg", "gallery.svg", "junit.xml"):
        assert ElementTree.parse(f"out/{name}").find(".//{*}script") is None
    for text in (Path("out/report.html").read_text("utf-8"), html_fragment(read_summary(Path("out/summary.json")))):
        assert ("<script" in text, "&lt;script&gt;" in text, "<table>" in text) == (False, True, True)

    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(Path("out/report.md").read_text("utf-8"))
    inline = [child for token in tokens for child in token.children or ()]
    assert not {"link_open", "html_inline", "em_open", "code_inline", "s_open"} & {child.type for child in inline}
    assert set(HOSTILE_NAMES[:-1]) <= {child.content for child in inline}
    for name in ("classes.csv", "samples.csv"):
        assert {row["class"] for row in sheet(f"out/{name}")} >= {"'=1+1", HOSTILE_NAMES[0]}


@pytest.mark.parametrize("shape", [(16, 12), (3, 16, 12), (16, 12, 2), (1, 600, 12)])
def test_the_gallery_shows_that_a_phase_attack_keeps_the_magnitude(cli, shape):
    cli("report", save_full("out", shape))
    gallery = ElementTree.parse("out/gallery.svg")
    urls = [image.get("href") for image in gallery.findall(".//{*}image")]
    tiles = [imread(io.BytesIO(base64.b64decode(url.partition(",")[2]))) for url in urls]
    clean, attacked, growth, phase, turned, turn = tiles[:6]
    assert (clean.shape[0] <= 256, clean.shape[1]) == (True, 12)
    np.testing.assert_allclose(clean, attacked, atol=0.01)
    assert np.ptp(growth[..., 0]) == 0 < np.ptp(turn[..., 0])
    assert not np.allclose(phase, turned, atol=0.01)
    assert "gallery" not in Path("out/report.md").read_text("utf-8").replace("--gallery", "")


@pytest.mark.parametrize("shape", [(1,), (128,), (2, 5000), (100, 1)])
def test_signals_are_shown_as_traces(cli, shape):
    cli("report", save_full("out", shape))
    gallery = ElementTree.parse("out/gallery.svg")
    assert (len(gallery.findall(".//{*}polyline")), gallery.find(".//{*}image")) == (18, None)
    assert [text.text for text in gallery.findall(".//{*}text")].count("unchanged") == 2


def test_samples_appear_only_where_they_were_asked_for(cli):
    path = save_full("out")
    for options, is_shown in (([], False), (["--gallery"], True)):
        cli("compare", "out", "out", "--out", "both", *options)
        assert ("data:image" in Path("both/report.html").read_text("utf-8")) == is_shown
    cli("report", "out")
    path.write_text(path.read_text("utf-8").replace('"gallery": true', '"gallery": false'), "utf-8")
    cli("report", "out")
    assert "data:image" not in Path("out/report.html").read_text("utf-8")
    assert not Path("out/gallery.svg").exists()


def test_a_users_own_file_is_never_replaced_unasked(cli, run_lin):
    Path("results.csv").write_text("epoch,loss")
    assert run_lin("--out", ".").refuses("results.csv", "--overwrite")
    shutil.copy(save("out", curve("phase", [1])), ".")
    assert cli("report", ".").refuses("results.csv", "--overwrite")
    assert Path("results.csv").read_text() == "epoch,loss"
    assert cli("report", ".", "--overwrite").code == 0
    assert cli("report", shutil.copy("summary.json", "out/old.json")).refuses("another summary")


def test_reports_name_the_domain_and_the_units(cli):
    shown = cli(
        "report", save("out", curve("phase", [1]) | curve("global-phase", [2], (5, 90)), domain="kspace")
    ).stdout
    for text in (shown, Path("out/report.html").read_text("utf-8"), Path("out/report.md").read_text("utf-8")):
        assert all(words in text for words in ("k-space", "degrees", "over 90 deg"))


def test_the_published_schema_is_current_and_fits_what_is_written(run_lin):
    schema = json.loads((ROOT / "docs/summary.schema.json").read_text())
    assert schema == json_schema(), "docs/reports.md has the command that writes it"
    stored = json.loads((ROOT / "tests/stored/audit-1/summary.json").read_text())
    for summary in (stored, run_lin().summary, json.loads(save_full("out").read_bytes())):
        jsonschema.validate(summary, schema)
    for change in ({"schema_version": 2}, {"status": "running"}, {"results": [{}]}):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(stored | change, schema)


def test_many_classes_give_a_page_of_the_weakest():
    (table,) = class_tables(Metrics(summary_of(curve("phase", np.arange(100) != 77), np.arange(100))))
    assert (len(table.rows), table.rows[0][0].text) == (40, "77")
