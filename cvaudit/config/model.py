"""Which model to load, and how to call it."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, FiniteFloat

from cvaudit.choices import InputForm
from cvaudit.config.options import Listed, Options, Positive


class CallOptions(Options):
    """How a network is called, wherever it came from."""

    input: InputForm = InputForm.COMPLEX
    input_mean: Annotated[tuple[FiniteFloat, ...], Listed] = Field((0.0,), min_length=1)
    input_std: Annotated[tuple[Positive, ...], Listed] = Field((1.0,), min_length=1)
    output: Annotated[tuple[str, ...], Listed] = ()


class ModelOptions(CallOptions):
    checkpoint: Path
    model: str | None = None
