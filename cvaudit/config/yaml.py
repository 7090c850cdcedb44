"""Reading YAML as editors save it, and refusing what plain loading would silently lose."""

import re
from pathlib import Path
from typing import Any

import yaml

from cvaudit.errors import InputError, describe
from cvaudit.files import require_file

MOST_BYTES = 2**16
_MOST_NODES = 2**16
"""With every alias spelled out."""


class _Loader(yaml.SafeLoader):
    """PyYAML follows YAML 1.1, in which `1e-3` is text."""


_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"[-+]?[\d.]*\d\.?[eE][-+]?\d+$"), "-+.0123456789")


def read_yaml(path: Path, role: str, example: str) -> dict[str, Any]:
    """The mapping in a file, with its keys at every level in `lower_case`. `example` is a line that it could hold."""
    require_file(path, role)
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path}: a {role} may hold at most {MOST_BYTES // 1024} KiB.")
    try:
        loader = _Loader(path.read_bytes())
        root = loader.get_single_node()
        if not isinstance(root, yaml.MappingNode):
            raise InputError(f"{path}: expected lines of the form `option: value`, such as `{example}`.")
        _tidy_keys(path, root)
        content: dict[str, Any] = loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path}{line}: not valid YAML ({error.problem}).") from error
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid YAML ({describe(error)}).") from error
    return content


def _tidy_keys(path: Path, root: yaml.Node) -> None:
    nodes = [root]
    for node in nodes:
        if len(nodes) > _MOST_NODES:
            raise InputError(f"{path}: its aliases expand to more than {_MOST_NODES:,} values.")
        if isinstance(node, yaml.SequenceNode):
            nodes += node.value
        elif isinstance(node, yaml.MappingNode):
            seen = set()
            for key, value in node.value:
                if key.value != "<<":
                    key.tag, key.value = "tag:yaml.org,2002:str", str(key.value).lower().replace("-", "_")
                if key.value in seen:
                    raise InputError(f"{path}, line {key.start_mark.line + 1}: '{key.value}' is given twice.")
                seen.add(key.value)
                nodes.append(value)
