"""Telling a checkpoint from data. This imports torch only for a file that could be either."""

from pathlib import Path

from cvaudit.errors import InputError

_ONLY_CHECKPOINTS = {".ckpt", ".pt2", ".ts", ".jit", ".torchscript"}
_EITHER = {".pt", ".pth", ".safetensors", ".bin", ".pkl", ".pickle", ".tar", ".model", ""}


def is_checkpoint(path: Path) -> bool:
    """False for data, and for a file that cannot be read as either. Tensors stay on disk."""
    suffix = path.suffix.lower()
    if not path.is_file() or suffix not in _EITHER:
        return suffix in _ONLY_CHECKPOINTS and path.is_file()
    from cvaudit.models.checkpoint import read_inertly
    from cvaudit.models.contents import is_module, looks_like_layers, weight_sets
    from cvaudit.pickles import RunsCode

    try:
        content, _ = read_inertly(path, mmap=True)
    except InputError as error:
        return isinstance(error, RunsCode)
    return any(is_module(value) or looks_like_layers(name, value) for name, value in weight_sets(content).items())
