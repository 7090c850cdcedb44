"""`cvaudit demo`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer


def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Receives data, models and reports.")] = Path("cvaudit-demo"),
    seed: Annotated[int, typer.Option(metavar="N", min=0, max=2**32, help="For the data and the training.")] = 0,
    device: Annotated[str, typer.Option("--device", metavar="DEVICE", help="auto, cpu, cuda or cuda:N.")] = "auto",
    overwrite: Annotated[
        bool, typer.Option("--overwrite", metavar="", help="Replace files that are not the demo's.")
    ] = False,
) -> None:
    """Simulate scans, train a complex and a real network on them, audit both and compare them."""
    from cvaudit.cli.compare import report_comparison, require_room
    from cvaudit.cli.run import conduct
    from cvaudit.config.audit import Settings
    from cvaudit.demo.build import COMPLEX_MODEL, DATA, REAL_MODEL, audit_folder, build_demo, enter_in_ledger
    from cvaudit.progress import progress_bar
    from cvaudit.reports.files import require_replaceable
    from cvaudit.results.compare import compare

    options = {"data": out / DATA, "seed": seed, "device": device, "gallery": True, "overwrite": True}
    models = {"CVNN": COMPLEX_MODEL, "RVNN": REAL_MODEL}
    plans = {
        title: Settings.load({"checkpoint": out / name, "out": out / audit_folder(name), **options})
        for title, name in models.items()
    }
    require_room(out, overwrite)
    for name in () if overwrite else models.values():
        require_replaceable(out / audit_folder(name))
    with progress_bar("Training") as advance:
        build_demo(out, seed, device, overwrite, advance)
    audits = {}
    for title, settings in plans.items():
        audits[title] = conduct(settings, f"Auditing the {title}")
        enter_in_ledger(out, audits[title].path)
    print(f"CVNN is the complex-valued network in {COMPLEX_MODEL}, and RVNN the real-valued one in {REAL_MODEL}.\n")
    code = report_comparison(compare(audits), out, with_galleries=True, overwrite=overwrite)
    command = ["cvaudit", "run", str(out / COMPLEX_MODEL), "--data", str(out / DATA), "--attacks", "phase,magnitude"]
    print(f"\nNow try:\n  {shlex.join(command)}")
    raise typer.Exit(code)
