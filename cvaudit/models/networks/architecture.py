"""All that it takes to build a network again. Our checkpoints store it."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from cvaudit.config.training import Activation, Norm

MOST_WIDTH, MOST_CLASSES = 4096, 2**16

_Width = Annotated[int, Field(ge=1, le=MOST_WIDTH)]


class Architecture(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: Literal["resnet", "convnext"]
    is_complex: bool
    dims: Literal[1, 2]
    channels: _Width
    """Of a sample, which is complex for both kinds of network."""
    classes: int = Field(ge=1, le=MOST_CLASSES)
    widths: tuple[_Width, ...] = Field(min_length=1, max_length=8)
    """Of the stem and then of each stage, in complex channels if the network is complex."""
    depths: tuple[Annotated[int, Field(ge=1, le=64)], ...]
    """The blocks of each stage."""
    stem_size: int = Field(ge=1, le=15)
    pools: bool = False
    """Whether a ResNet's stem ends in a max pool, which then takes the place of the first stage's stride."""
    norm: Norm = "split"
    activation: Activation = "split"
    scale: float = Field(gt=0, allow_inf_nan=False)
    """The input is divided by this inside the network, so that epsilon stays in the data's units."""

    @model_validator(mode="after")
    def _check_stages(self) -> Self:
        if len(self.widths) != len(self.depths) + 1:
            raise ValueError("there must be one width for the stem and one for each stage")
        return self
