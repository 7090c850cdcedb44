"""`cvaudit demo`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer


def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Receives the data and both models.")] = Path("cvaudit-demo"),
    seed: Annotated[int, typer.Option(metavar="N", min=0, max=2**32, help="For the data and the training.")] = 0,
    device: Annotated[str, typer.Option("--device", metavar="DEVICE", help="auto, cpu, cuda or cuda:N.")] = "auto",
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace files that are not the demo's.")] = False,
) -> None:
    """Simulate scans, train a complex and a real network on them, and audit both."""
    from cvaudit.cli.progress import progress_bar
    from cvaudit.cli.run import audit_and_report
    from cvaudit.config.audit import Settings
    from cvaudit.demo.build import COMPLEX_MODEL, DATA, REAL_MODEL, audit_folder, build_demo, enter_in_ledger
    from cvaudit.results.summary import SUMMARY_NAME

    options = {"data": out / DATA, "seed": seed, "device": device, "overwrite": True}
    audits = {
        title: Settings.load({"checkpoint": out / name, "out": out / audit_folder(name), **options})
        for title, name in (("The complex-valued network", COMPLEX_MODEL), ("The real-valued network", REAL_MODEL))
    }
    with progress_bar("Training") as advance:
        build_demo(out, seed, device, overwrite, advance)
    codes = []
    for title, settings in audits.items():
        typer.secho(title, bold=True, underline=True)
        codes.append(audit_and_report(settings))
        enter_in_ledger(out, out / audit_folder(settings.checkpoint.name) / SUMMARY_NAME)
        print()
    command = ["cvaudit", "run", str(out / COMPLEX_MODEL), "--data", str(out / DATA), "--attacks", "phase,magnitude"]
    print(f"Now try:\n  {shlex.join(command)}")
    raise typer.Exit(max(codes))
