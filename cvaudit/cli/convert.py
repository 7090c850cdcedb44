"""`cvaudit convert`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from cvaudit.cli.options.data import DATA
from cvaudit.cli.options.group import taking
from cvaudit.errors import InputError


@taking(DATA.without("data"))
def convert(
    given: dict[str, Any],
    path: Annotated[Path, typer.Argument(help="Data, as for --data.", show_default=False)],
    out: Annotated[Path, typer.Argument(metavar="OUT.h5", help="The file to write.", show_default=False)],
    overwrite: Annotated[bool, typer.Option("--overwrite", metavar="", help="Replace OUT.h5 if it exists.")] = False,
) -> None:
    """Write any data, preprocessed and with its labels, classes and groups, to one HDF5 file."""
    from cvaudit.cli.output import show
    from cvaudit.config.data import DataOptions
    from cvaudit.data.discovery import open_source
    from cvaudit.data.labelling import labelled
    from cvaudit.data.layouts.converted import write_converted
    from cvaudit.progress import progress_bar

    options = DataOptions.load(given | {"data": path})
    _check_destination(out, [path, options.labels or path], overwrite)
    with open_source(options) as source, progress_bar("Converting") as advance:
        dataset = labelled(source, options, needs_labels=False)
        write_converted(out, dataset, source, advance)
    labels = f"labels from '{dataset.labels_key}'" if dataset.labels_key else "no labels"
    show("", f"{out} holds {len(dataset):,} samples shaped {dataset.sample_shape}, with {labels}.")


def _check_destination(out: Path, sources: list[Path], overwrite: bool) -> None:
    if out.suffix.lower() not in (".h5", ".hdf5", ".hdf") or out.is_dir():
        raise InputError(f"{out}: the output is one HDF5 file. Give a name that ends in .h5.")
    if out.exists() and any(source.exists() and out.samefile(source) for source in sources):
        raise InputError(f"{out}: this is the file to be read. Choose another name.")
    if out.exists() and not overwrite:
        raise InputError(f"{out}: it exists already. Choose another name, or add --overwrite.")
