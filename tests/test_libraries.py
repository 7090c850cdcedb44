"""Networks made with other people's libraries. Each test skips where its library is missing."""

import sys

import pytest
import torch
from safetensors.torch import save_file
from saved_networks import problem
from torch import nn

pytestmark = pytest.mark.filterwarnings("ignore")  # the libraries' own
C64 = torch.complex64


class Modulus(nn.Module):
    def forward(self, z):
        return z.abs()


def plain():
    return nn.Sequential(nn.Conv2d(1, 4, 3, 2, dtype=C64), nn.Tanh(), nn.Flatten(), nn.Linear(36, 3, dtype=C64))


def torchcvnn():
    c = pytest.importorskip("torchcvnn.nn")
    layers = nn.Conv2d(1, 4, 3, dtype=C64), c.BatchNorm2d(4), c.modReLU(), c.AvgPool2d(2, 2), c.Dropout(0.3)
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(36, 3, dtype=C64))


def complexpytorch():
    c = pytest.importorskip("complexPyTorch.complexLayers")
    layers = c.ComplexConv2d(1, 4, 3, 2), c.ComplexBatchNorm2d(4), c.ComplexReLU()
    return nn.Sequential(*layers, nn.Flatten(), c.ComplexLinear(36, 3))


def complextorch():
    c = pytest.importorskip("complextorch.nn")
    layers = c.Conv2d(1, 4, 3), c.BatchNorm2d(4), c.CVCardiod(), c.AvgPool2d(2)
    return nn.Sequential(*layers, nn.Flatten(), c.Linear(36, 3))


def with_modulus(layers):
    return nn.Sequential(layers(), Modulus())


LIBRARIES = pytest.mark.parametrize("layers", [plain, torchcvnn, complexpytorch, complextorch])
OPTIONS = "--data", "data.npz", "--attacks", "regular", "--eps", "0.003,0.05,1"


def audit_weights(cli, layers):
    network = problem(lambda: with_modulus(layers), (1, 8, 8))
    save_file({key: weight.contiguous() for key, weight in network.state_dict().items()}, "w.safetensors")
    model = f"test_libraries:with_modulus({layers.__name__})"
    return network, cli("run", "w.safetensors", "--model", model, *OPTIONS, "--save-examples", "--out", "out")


@LIBRARIES
def test_complex_layers_are_audited_from_weights_and_whole(cli, layers):
    network, ran = audit_weights(cli, layers)
    assert (ran.code, ran.summary["clean_correct"]) == (0, 12)
    first, second, last = ran.column("regular")
    assert first > second > last == 0
    assert cli("verify", "out", "--trust-checkpoint").code == 0
    torch.save(network.train(), "whole.pt")
    assert cli("run", "whole.pt", "--trust-checkpoint", *OPTIONS).summary["per_sample"] == ran.summary["per_sample"]


@pytest.mark.slow
@LIBRARIES
@pytest.mark.parametrize(("kind", "training"), [("traced", False), ("traced", True), ("exported", False)])
def test_complex_layers_are_audited_as_programs(cli, layers, kind, training):
    """In training mode, the libraries' norms are beyond repair, and must not be audited as they are."""
    network, ran = audit_weights(cli, layers)
    example = torch.randn(1 + training, 1, 8, 8, dtype=C64, generator=torch.Generator().manual_seed(0))
    if kind == "traced":
        torch.jit.trace(network.train(training), example, check_trace=False).save("m.pt2")
    else:
        torch.export.save(torch.export.export(network.train(training), (example,)), "m.pt2")
    again = cli("run", "m.pt2", "--trust-checkpoint", *OPTIONS)
    if training and layers is not plain:
        assert again.refuses("training mode")
    else:
        assert again.summary["per_sample"] == ran.summary["per_sample"]


def from_timm(name, **arguments):
    return pytest.importorskip("timm").create_model(name, in_chans=2, num_classes=3, **arguments)


def from_torchvision():
    network = pytest.importorskip("torchvision.models").resnet18(num_classes=3)
    network.conv1 = nn.Conv2d(2, 64, 7, 2, 3, bias=False)
    return network


@pytest.mark.slow
@pytest.mark.parametrize(
    ("build", "model", "hint"),
    [
        (lambda: from_timm("convnext_atto"), "timm:convnext_atto", "timm:convnext_atto"),
        (lambda: from_timm("test_vit", img_size=32), "timm:test_vit(img_size=32)", "FILE.py:NAME"),
        (from_torchvision, "torchvision:resnet18", ":resnet18"),
    ],
)
def test_library_architectures_take_their_sizes_from_the_weights(cli, build, model, hint):
    network = problem(build, (1, 32, 32), count=4, form=lambda z: torch.cat([z.real, z.imag], 1))
    torch.save({"state_dict": {f"model.{key}": weight for key, weight in network.state_dict().items()}}, "m.ckpt")
    assert cli("run", "m.ckpt", *OPTIONS).refuses("2 input channels and 3 outputs", hint)
    assert cli("run", "m.ckpt", "--model", model, *OPTIONS).refuses("--input re-im (100.0%)")
    ran = cli("run", "m.ckpt", "--model", model, "--input", "re-im", *OPTIONS, "--save-examples", "--out", "out")
    assert (ran.code, ran.summary["clean_correct"]) == (0, 4)
    assert ran.column("regular")[-1] < 4
    assert cli("verify", "out", "--trust-checkpoint").code == 0


@pytest.mark.parametrize("library", ["timm", "torchvision"])
def test_a_missing_library_is_named(run_lin, monkeypatch, library):
    monkeypatch.setitem(sys.modules, library, None)
    assert run_lin("--model", f"{library}:resnet18").refuses(f"pip install {library}")
