"""`--model`: what builds the network, and with which arguments."""

import ast
from dataclasses import dataclass
from functools import reduce
from types import ModuleType
from typing import Any

import torch
from torch import nn

from cvaudit.config.model import split_model
from cvaudit.errors import InputError
from cvaudit.models.contents import Weights
from cvaudit.models.zoos import ZOOS
from cvaudit.usercode import blaming, import_named

_EXAMPLE = "'nets.py:Net(8, width=16, norm=\"batch\")'"


@dataclass(frozen=True)
class Factory:
    spec: str
    module: ModuleType | None
    """The user's code; None for a library of architectures."""
    builder: Any

    @classmethod
    def named(cls, spec: str) -> "Factory":
        source, name, _ = split_model(spec)
        if source in ZOOS:
            return cls(spec, None, ZOOS[source])
        builder, module = import_named(f"{source}:{name}", "--model")
        return cls(spec, module, builder)

    def is_class_of(self, network: nn.Module) -> bool:
        """Whether it says no more than where the network's class is."""
        names = [kind.__name__ for kind in type(network).__mro__]
        return isinstance(self.builder, type) and self.builder.__name__ in names and not split_model(self.spec)[2]

    def build(self, weights: Weights) -> nn.Module:
        """The weights only tell a library's architecture its channels and classes."""
        _, name, call = split_model(self.spec)
        args, keywords = _arguments(call or "()", self.module)
        if self.module is None and args:
            raise InputError(f"--model: give each argument of {self.spec} by name, as in {name}(img_size=64).")
        try:
            with blaming("--model", f"calling {self.spec}"):
                if self.module is None:
                    network = self.builder(name, keywords, weights)
                else:
                    is_built = isinstance(self.builder, nn.Module) and not call
                    network = self.builder if is_built else self.builder(*args, **keywords)
        except InputError as error:
            if isinstance(error.__cause__, TypeError) and not call:
                raise InputError(f"{error} Arguments follow the name: --model {_EXAMPLE}.") from error
            raise
        if not isinstance(network, nn.Module):
            raise InputError(f"--model: {self.spec} gave a {type(network).__name__}, not a torch.nn.Module.")
        return network


def _arguments(text: str, module: ModuleType | None) -> tuple[list[Any], dict[str, Any]]:
    """`text` is in parentheses. Nothing in it is called."""
    names = {"torch": torch, "nn": nn} | (vars(module) if module else {})
    try:
        match ast.parse(f"f{text}", mode="eval").body:
            case ast.Call(ast.Name(), args, keywords) if all(keyword.arg for keyword in keywords):
                return [_value(arg, names) for arg in args], {str(k.arg): _value(k.value, names) for k in keywords}
    except (SyntaxError, ValueError, TypeError, RecursionError):
        pass
    raise InputError(f"--model: cannot read the arguments {text}. Write Python values, as in {_EXAMPLE}.")


def _value(node: ast.expr, names: dict[str, Any]) -> Any:
    """A literal, or a name such as `torch.complex64` or one that the user's file defines."""
    if not isinstance(node, ast.Name | ast.Attribute):
        return ast.literal_eval(node)
    first, *rest = (text := ast.unparse(node)).split(".")
    try:
        return reduce(getattr, rest, names[first])
    except (KeyError, AttributeError) as error:
        fix = f"Write {text.title()}." if text in ("true", "false", "none") else f'If it is text, write "{text}".'
        raise InputError(f"--model: the argument {text} is not defined. {fix}") from error
