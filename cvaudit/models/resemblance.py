"""What bare weights look like, to help their owner name the network. Nothing here is ever acted on unasked."""

import ast
import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib.util import find_spec
from itertools import islice, pairwise
from os.path import relpath
from pathlib import Path

from torch import Tensor

from cvaudit.config.options import as_arguments
from cvaudit.models.contents import Weights

_MOST_FILES, _LARGEST_FILE = 200, 2**20
_STEM = re.compile(r"stem|patch_embed|^((model|module|net)\.)*(conv[01]?|features\.(conv)?0)\.")
_HEAD = re.compile(r"^((model|module|net)\.)*(head|classifier|fc\d?)(\.(fc|\d))?\.weight")
_LIBRARIES = {r"(conv|fc)_r\.weight": "complexPyTorch"}
_RESNETS = {(2, 8): "18", (2, 16): "34", (3, 16): "50", (3, 33): "101", (3, 50): "152"}
"""By the convolutions in a block, and the number of blocks."""
_CONVNEXTS = {(40, 12): "atto", (48, 12): "femto", (64, 12): "pico", (80, 14): "nano", (96, 18): "tiny"}
_CONVNEXTS |= {(96, 36): "small", (128, 36): "base", (192, 36): "large"}
"""By the first width, and the number of blocks."""
_VITS = {192: "tiny", 384: "small", 768: "base", 1024: "large"}
_FAMILIES = {
    r"features\.denseblock3\.denselayer\d+\.conv1\.weight": {
        24: "torchvision:densenet121",
        32: "torchvision:densenet169",
    },
    r"blocks\.\d\.\d+\.se\.conv_reduce\.weight": {16: "timm:efficientnet_b0", 8: "timm:mobilenetv3_large_100"},
    r"features\.\d+(\.\d+)?\.block\.\d\.fc1\.weight": {
        16: "torchvision:efficientnet_b0",
        9: "torchvision:mobilenet_v3_small",
        8: "torchvision:mobilenet_v3_large",
    },
    r"features\.\d+\.conv\.0\.0\.weight": {17: "torchvision:mobilenet_v2"},
}
"""By how many keys end so."""


def looks_like(weights: Weights) -> str:
    """A phrase such as "a complex-valued network of 2-D convolutions, with 1 input channel and 8 outputs"."""
    tensors = {key: weight for key, weight in weights.items() if isinstance(weight, Tensor)}
    library = next((name for sign, name in _LIBRARIES.items() if _ending(sign, tensors)), None)
    is_complex = library or any(tensor.is_complex() for tensor in tensors.values())
    phrase = f"a {'complex' if is_complex else 'real'}-valued {library + ' ' if library else ''}network"
    layers = {key: tensor for key, tensor in tensors.items() if key.endswith("weight") and tensor.ndim > 1}
    if not layers:
        return phrase
    dims = max(layer.ndim for layer in layers.values()) - 2
    phrase += f" of {dims}-D convolutions" if dims else " of linear layers"
    stems, heads = [key for key, layer in layers.items() if layer.ndim == dims + 2], list(layers)
    if _is_sorted(tensors):  # as in safetensors: only names tell which layer is first
        stems = sorted(filter(_STEM.search, stems), key=lambda key: (key.count("."), key))
        heads = sorted(filter(_HEAD.search, heads))
    sizes = [_count(layers[key].shape[1], "input channel" if dims else "input") for key in stems[:1]]
    sizes += [_count(len(layers[key]), "output") for key in heads[-1:]]
    return f"{phrase}, with {' and '.join(sizes)}" if sizes else phrase


def _is_sorted(tensors: dict[str, Tensor]) -> bool:
    return all(a < b for (a, one), (b, other) in pairwise(tensors.items()) if one.dtype == other.dtype)


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def command_to_try(path: Path, weights: Weights, given: Mapping[str, object]) -> str:
    """`given` are the options that the user gave, which it keeps."""
    model = next(_classes_with_layers(weights, path), None) or _in_a_library(weights) or "FILE.py:NAME"
    return shlex.join(["cvaudit", "run", str(path), *as_arguments({"data": "DATA", **given, "model": model})])


def files_defining(name: str, path: Path) -> list[str]:
    return [file for file, node in _definitions_near(path) if node.name == name]


def _in_a_library(weights: Weights) -> str | None:
    if any(isinstance(weight, Tensor) and weight.is_complex() for weight in weights.values()):
        return None
    blocks = _ending(r"layer\d\.\d+\.conv1\.weight", weights)
    if depth := _RESNETS.get((3 if _ending(r"layer1\.0\.conv3\.weight", weights) else 2, len(blocks))):
        return f"{'timm' if find_spec('timm') else 'torchvision'}:resnet{depth}"
    for library, sign in (("timm", r"stages\.\d\.blocks\.\d+\.conv_dw\.weight"), ("torchvision", r"\d\.layer_scale")):
        blocks = _ending(sign, weights)
        if blocks and (size := _CONVNEXTS.get((min(map(len, blocks)), len(blocks)))):
            return f"{library}:convnext{'v2' if _ending(r'grn[.]weight', weights) else ''}_{size}"
    for patches in _ending(r"patch_embed\.proj\.weight", weights):
        if _ending("cls_token", weights) and len(patches) in _VITS:
            return f"timm:vit_{_VITS[len(patches)]}_patch{patches.shape[-1]}_224"
    found = (names.get(len(_ending(sign, weights))) for sign, names in _FAMILIES.items())
    return next(filter(None, found), None)


def _ending(pattern: str, weights: Weights) -> list[Tensor]:
    return [weight for key, weight in weights.items() if re.search(rf"(^|\.){pattern}$", key) and weight.ndim]


def _classes_with_layers(weights: Weights, path: Path) -> Iterator[str]:
    """`--model` for each class nearby that sets every top-level layer, and for the functions that return one."""
    definitions, keys = list(_definitions_near(path)), list(weights)
    while keys:
        layers = {key.partition(".")[0] for key in keys}
        for file, node in definitions:
            if isinstance(node, ast.ClassDef) and layers <= _attributes_set(node):
                makers = [other for home, other in definitions if home == file and _returns(other, node.name)]
                yield from (f"{file}:{maker.name}" for maker in makers if maker.name == path.stem)
                yield f"{file}:{node.name}{_required_arguments(node)}"
        keys = [key.partition(".")[2] for key in keys if "." in key] if len(layers) == 1 else []  # a wrapper's prefix


def _attributes_set(node: ast.ClassDef) -> set[str]:
    return {part.attr for part in ast.walk(node) if isinstance(part, ast.Attribute) and isinstance(part.ctx, ast.Store)}


def _returns(node: ast.AST, name: str) -> bool:
    called = {ast.unparse(part.func) for part in ast.walk(node) if isinstance(part, ast.Call)}
    return isinstance(node, ast.FunctionDef) and name in called


def _required_arguments(node: ast.ClassDef) -> str:
    for method in node.body:
        if isinstance(method, ast.FunctionDef) and method.name == "__init__":
            required = method.args.args[1 : len(method.args.args) - len(method.args.defaults)]
            return f"({', '.join(f'{argument.arg}=?' for argument in required)})" if required else ""
    return ""


def _definitions_near(path: Path) -> Iterator[tuple[str, ast.ClassDef | ast.FunctionDef]]:
    """In the Python files beside the checkpoint and in the working folder, which are read and not run."""
    for folder in dict.fromkeys((path.absolute().parent, Path.cwd())):
        for file in sorted(islice(folder.glob("*.py"), _MOST_FILES)):
            with suppress(OSError, SyntaxError, ValueError, RecursionError):
                nodes = ast.parse(file.read_bytes()).body if file.stat().st_size < _LARGEST_FILE else []
                name = relpath(file) if file.is_relative_to(Path.cwd()) else str(file)
                yield from ((name, node) for node in nodes if isinstance(node, ast.ClassDef | ast.FunctionDef))
