"""Writing the reports of an audit or a comparison into a folder, without ever replacing a user's own file."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from cvaudit.errors import InputError
from cvaudit.files import replacing, writing_into
from cvaudit.reports import sheets
from cvaudit.reports.audit import audit_page, audit_title
from cvaudit.reports.blocks import Figure, Note, Page, Section
from cvaudit.reports.comparison import comparison_page
from cvaudit.reports.curves import audit_curves
from cvaudit.reports.figure import arrange
from cvaudit.reports.gate import gate_page
from cvaudit.reports.junit import junit
from cvaudit.reports.markdown import markdown
from cvaudit.reports.samples import samples_csv
from cvaudit.reports.templating import fill
from cvaudit.reports.text import MARK
from cvaudit.results.compare import Comparison
from cvaudit.results.gallery import GALLERY_NAME, read_gallery
from cvaudit.results.metrics import Metrics

PAGE_NAME = "report.html"
_COMMON_NAMES = (PAGE_NAME, "report.md", "results.csv", "curves.svg")
REPORT_NAMES = (*_COMMON_NAMES, "classes.csv", "samples.csv", "gallery.svg", "gate.md", "junit.xml")
"""All that `write_reports` may write."""
COMPARISON_NAMES = (*_COMMON_NAMES, "differences.csv", "normalised.svg", "auroc.svg", "differences.svg")


def write_reports(metrics: Metrics, folder: Path) -> None:
    """The gallery comes from the folder, if the audit asked for one. Earlier reports that no longer apply go."""
    summary, has_gallery = metrics.summary, metrics.summary.settings.get("gallery")
    gallery = [_gallery("The most fragile samples", "gallery.svg", metrics, folder)] if has_gallery else []
    contents: dict[str, Iterable[str]] = {
        **_page_files(audit_page(metrics, audit_curves(metrics), gallery)),
        "results.csv": sheets.as_csv(sheets.results_sheet(metrics)),
        "classes.csv": sheets.as_csv(sheets.classes_sheet(metrics)),
        "samples.csv": samples_csv(metrics),
    }
    if summary.gate:
        contents["gate.md"] = markdown(gate_page(audit_title(summary), summary.gate))
        contents["junit.xml"] = junit(audit_title(summary), summary.gate)
    remove_reports(folder)
    _write(folder, contents)


def write_comparison_reports(comparison: Comparison, folder: Path, with_galleries: bool) -> None:
    galleries = [
        _gallery(f"The most fragile samples: {name}", "", audit.metrics, audit.path.parent)
        for name, audit in (comparison.audits.items() if with_galleries else ())
    ]
    tables = {"results.csv": sheets.models_sheet(comparison), "differences.csv": sheets.differences_sheet(comparison)}
    remove_reports(folder, COMPARISON_NAMES)
    _write(
        folder,
        {
            **_page_files(comparison_page(comparison, galleries)),
            **{name: sheets.as_csv(sheet) for name, sheet in tables.items()},
        },
    )


def require_replaceable(folder: Path, names: tuple[str, ...] = REPORT_NAMES) -> None:
    """Refuse a folder in which a report would replace a file that cvaudit did not write."""
    for name in names:
        if _is_ours(folder / name) is False:
            raise InputError(
                f"{folder / name} is not from cvaudit, which would replace it. Move it, or give --overwrite."
            )


def remove_reports(folder: Path, names: tuple[str, ...] = REPORT_NAMES) -> None:
    """Those that cvaudit wrote, so that none is taken for the result of a later run."""
    for name in names:
        if _is_ours(folder / name):
            with writing_into(folder):
                (folder / name).unlink()


def _is_ours(path: Path) -> bool | None:
    """None if there is no such file."""
    try:
        with path.open(encoding="utf-8", errors="replace") as file:
            head = file.read(200)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError:
        return False
    return MARK in head or head.startswith(sheets.FIRST_HEADINGS)


def _gallery(title: str, file_name: str, metrics: Metrics, folder: Path) -> Section:
    if not (exhibits := read_gallery(folder, metrics.summary.audit_id)):
        return Section(title, [Note(f"None was broken, or the audit's folder has no {GALLERY_NAME}.", tone="quiet")])
    from cvaudit.reports.gallery import gallery_section  # here, because matplotlib is slow to import

    return gallery_section(title, file_name, exhibits, metrics)


def _page_files(page: Page) -> dict[str, str]:
    blocks = [block for section in page.sections for block in section.blocks]
    figures = [block for block in blocks if isinstance(block, Figure) and block.file_name]
    files = {figure.file_name: arrange(figure.drawings, figure.columns) for figure in figures}
    return files | {"report.md": markdown(page), PAGE_NAME: fill("report.html", page=page)}


def _write(folder: Path, contents: Mapping[str, Iterable[str]]) -> None:
    """Each content is a text, or its parts."""
    for name, content in contents.items():
        with replacing(folder / name) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
            file.writelines([content] if isinstance(content, str) else content)
