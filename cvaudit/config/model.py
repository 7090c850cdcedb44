"""Which model to load, and how to call it."""

import re
from pathlib import Path
from typing import Annotated

from pydantic import Field, FiniteFloat

from cvaudit.choices import InputForm
from cvaudit.config.options import Listed, Options, Positive
from cvaudit.errors import InputError


class CallOptions(Options):
    """How a network is called, wherever it came from."""

    input: InputForm = InputForm.COMPLEX
    input_mean: Annotated[tuple[FiniteFloat, ...], Listed] = Field((0.0,), min_length=1)
    input_std: Annotated[tuple[Positive, ...], Listed] = Field((1.0,), min_length=1)
    output: Annotated[tuple[str, ...], Listed] = ()


class ModelOptions(CallOptions):
    checkpoint: Path
    model: str | None = None
    weights_key: str | None = None
    trust_checkpoint: bool | None = None


def split_model(spec: str) -> tuple[str, str, str]:
    """`--model` as its source, its name, and its arguments in their parentheses, if it has any."""
    if not (parts := re.fullmatch(r"(.+?):([\w.-]+)\s*(\(.*\))?", spec.strip(), re.DOTALL)):
        forms = "FILE.py:NAME, MODULE:NAME, timm:NAME or torchvision:NAME"
        raise InputError(f"--model: expected {forms}, then any arguments in parentheses, but it is '{spec}'.")
    return parts[1], parts[2], parts[3] or ""
