"""A lowered copy gives the model's outputs and gradients, with fewer operators, or is not used."""

from itertools import count

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from networks import Function
from torch import nn
from torch.nn import functional

from cvaudit.lowering.affine import Window, to_planes
from cvaudit.lowering.convolution import Convolution
from cvaudit.lowering.lower import lower
from cvaudit.lowering.operators import name_of
from cvaudit.lowering.polar import simplify_polar
from cvaudit.lowering.trace import Untraceable, as_module, trace
from cvaudit.models.networks.architecture import Architecture
from cvaudit.models.networks.resnet import ResNet

C64 = torch.complex64


class FourConvolutions(nn.Module):
    def __init__(self, layer, *arguments, **options):
        super().__init__()
        self.a, self.b = layer(*arguments, **options), layer(*arguments, **options)

    def forward(self, z):
        return (self.a(z.real) - self.b(z.imag)).to(C64) + 1j * (self.a(z.imag) + self.b(z.real))


class StackedParts(FourConvolutions):
    def forward(self, x):
        re, im = x.chunk(2, 1)
        return torch.cat([self.a(re) - self.b(im), self.a(im) + self.b(re)], 1)


class Whitening(nn.Module):
    """Spelled with transposes, a batched product and an edit in place."""

    def __init__(self, channels):
        super().__init__()
        self.matrix, self.shift = nn.Parameter(torch.randn(channels, 2, 2)), nn.Parameter(torch.randn(channels, 1) + 1j)

    def forward(self, z):
        pairs = torch.view_as_real(z.transpose(0, 1).reshape(z.shape[1], -1))
        mixed = torch.view_as_complex(torch.bmm(self.matrix, pairs.transpose(1, 2)).transpose(1, 2).contiguous())
        mixed += self.shift
        return mixed.reshape(z.shape[1], len(z), *z.shape[2:]).transpose(0, 1)


class Residual(nn.Sequential):
    def forward(self, z):
        return z + super().forward(z)


def split(function):
    return Function(lambda z: torch.complex(function(z.real), function(z.imag)))


def pool_by_modulus(z):
    modulus, where = functional.max_pool2d(z.abs(), 2, return_indices=True)
    angle = torch.atan2(z.imag, z.real).flatten(2).gather(2, where.flatten(2)).view_as(where)
    return modulus * (angle.cos() + 1j * angle.sin())


def conv(inputs, outputs, **options):
    return nn.Conv2d(inputs, outputs, 3, **{"padding": 1, "dtype": C64} | options)


RELU, IMAGE = split(torch.relu), (2, 8, 6)
# Each gives the sample's shape, the layers, and how many real convolutions should be left.
CASES = {
    "1-D": lambda: ((2, 17), [nn.Conv1d(2, 6, 5, 2, 2, dtype=C64), RELU, nn.Conv1d(6, 3, 3, dtype=C64)], 2),
    "3-D": lambda: ((1, 4, 5, 6), [nn.Conv3d(1, 4, 3, 2, 1, dtype=C64), RELU, split(nn.AvgPool3d(2))], 1),
    "grouped": lambda: (IMAGE, [conv(2, 8), RELU, conv(8, 8, groups=4), Whitening(8), conv(8, 8, groups=8)], 3),
    "groups mixed": lambda: (IMAGE, [conv(2, 4, groups=2), Function(lambda z: z + z.mean(1, True).real), RELU], 1),
    "dilated, reflected": lambda: (IMAGE, [conv(2, 4, dilation=2), conv(4, 4, padding_mode="reflect")], 2),
    "four convolutions": lambda: (IMAGE, [FourConvolutions(nn.Conv2d, 2, 5, 3), Whitening(5), RELU], 1),
    "four linear layers": lambda: ((12,), [FourConvolutions(nn.Linear, 12, 7), RELU, nn.Linear(7, 4, dtype=C64)], 0),
    "stacked parts": lambda: (
        IMAGE,
        [Function(lambda z: torch.cat([z.real, z.imag], 1)), StackedParts(nn.Conv2d, 2, 3, 3), nn.ReLU(inplace=True)],
        1,
    ),
    "norm first": lambda: (IMAGE, [Residual(Whitening(2), conv(2, 2)), Residual(Whitening(2), RELU, conv(2, 2))], 2),
    "modReLU": lambda: (IMAGE, [conv(2, 4), Function(lambda z: (z.abs() - 0.2).relu() * (1j * z.angle()).exp())], 1),
    "cardioid": lambda: (IMAGE, [conv(2, 4), Function(lambda z: (1 + z.angle().cos()) * z / 2), conv(4, 2)], 2),
    "polar": lambda: (IMAGE, [conv(2, 4), Function(lambda z: torch.polar(z.abs().tanh(), z.angle()) + z.sgn())], 1),
    "zReLU": lambda: (IMAGE, [conv(2, 4), Function(lambda z: z * (z.real > 0) * (z.imag > 0) / (1 + z.abs()))], 1),
    "pooled by modulus": lambda: (IMAGE, [conv(2, 4), Function(pool_by_modulus), conv(4, 2)], 2),
    "real": lambda: (
        IMAGE,
        [Function(torch.abs), nn.Conv2d(2, 5, 3), nn.BatchNorm2d(5), nn.MaxPool2d(2), nn.GELU()],
        1,
    ),
    "moved in space": lambda: (IMAGE, [conv(2, 2), Function(lambda z: z.conj() * torch.arange(6)), conv(2, 2)], 2),
    "transposed": lambda: ((2, 6, 6), [conv(2, 6), Function(lambda z: z + z.mT + z.transpose(1, 2)), conv(6, 2)], 2),
    "unknown operators": lambda: (IMAGE, [conv(2, 4), Function(torch.fft.fft2), Function(torch.tanh), conv(4, 2)], 2),
    "sized by the batch": lambda: (
        IMAGE,
        [conv(2, 2), Function(lambda z: torch.ones(len(z), 1, 1, 1).cumsum(1) * z)],
        1,
    ),
    "our ResNet": lambda: (
        IMAGE,
        [
            ResNet(
                Architecture(
                    name="resnet",
                    is_complex=True,
                    dims=2,
                    channels=2,
                    classes=3,
                    widths=(4, 6),
                    depths=(1,),
                    stem_size=3,
                    scale=2,
                )
            )
        ],
        4,
    ),
}


def build(name):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        shape, layers, convolutions = CASES[name]()
        network = nn.Sequential(*layers, nn.Flatten(), Function(lambda z: z.abs()[:, :40]))
        samples = torch.randn(60, *shape, dtype=C64)
        network(samples)  # gives the norms statistics
    return network.eval().requires_grad_(False), samples, convolutions


def behaviour(function, points):
    points = points.detach().requires_grad_()
    output = function(points)
    return output, torch.autograd.grad((output * torch.arange(output.shape[1]).cos()).sum(), points)[0]


@pytest.mark.parametrize("name", CASES)
def test_a_copy_is_the_model_at_any_batch_size(name):
    network, samples, convolutions = build(name)
    graph = lower(simplify_polar(trace(network, samples[:5])), samples.device)
    assert sum(node.target == "forward" for node in graph.nodes) == convolutions
    assert not {name_of(node) for node in graph.nodes} & {"convolution", "native_batch_norm", "bmm", "angle", "sgn"}
    for size in (1, 2, 7):
        copied, original = (behaviour(function, samples[-size:]) for function in (as_module(graph), network))
        torch.testing.assert_close(copied, original, atol=2e-4, rtol=1e-3)


@given(
    axes=st.integers(1, 3),
    channels=st.integers(1, 4),
    kernel=st.integers(1, 7),
    stride=st.integers(1, 4),
    padding=st.integers(0, 5),
    size=st.integers(7, 12),
)
def test_the_gradient_of_a_thin_convolution_is_pytorchs(axes, channels, kernel, stride, padding, size):
    generator = torch.Generator().manual_seed(size)
    weight = torch.randn(3, channels, *[kernel] * axes, generator=generator, dtype=torch.float64)
    planes = to_planes(torch.randn(2, channels, *range(size, size + axes), generator=generator, dtype=torch.float64))
    ours = Convolution(weight, None, Window(*((value,) * axes for value in (kernel, stride, padding, 1)), groups=1))
    theirs = getattr(functional, f"conv{axes}d")
    torch.testing.assert_close(
        behaviour(lambda x: ours(x).flatten(1), planes),
        behaviour(lambda x: theirs(x, weight, None, stride, padding).flatten(1), planes),
    )


def edit_a_slice(z):
    z = z.clone()
    z[:, 0].mul_(2)
    return z


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda z: z if z.abs().max() < 100 else -z, "Python value"),
        (lambda z: z if z.detach().numpy().real.max() < 100 else -z, "outside PyTorch"),
        (lambda z: z * (1 / len(z)), "batch size"),
        (lambda z: torch.stack([2 * sample for sample in z]), "depend on the batch"),
        (edit_a_slice, "in place"),
    ],
)
def test_what_a_graph_cannot_hold_is_refused(function, words):
    with pytest.raises(Untraceable, match=words):
        trace(function, torch.ones(5, 3, dtype=C64))


@pytest.fixture
def audit_case(audit, monkeypatch):
    """Audits a case as if the job were large."""
    monkeypatch.setattr("cvaudit.auditing.steering._LEAST_ELEMENTS", 0)
    monkeypatch.setattr("cvaudit.auditing.steering._LONG_JOB", 0)
    times = count()  # each is longer than the one before, so the candidate always wins
    monkeypatch.setattr("cvaudit.auditing.copies._seconds", lambda function, points: 2 ** next(times))
    monkeypatch.setattr("cvaudit.auditing.copies.has_fast_bfloat16", lambda device: False)

    def run(*options, name="grouped", first=torch.clone):
        network, samples, _ = build(name)
        network = nn.Sequential(Function(first), network, Function(lambda scores: scores[:, :3]))
        return audit(network, samples, network(samples).argmax(1), "--eps", "0.01,0.02,0.05,0.1,0.2", *options)

    return run


def robust(ran):
    assert ran.code == 0, ran.stdout + ran.stderr
    return np.array([row["robust"] for row in ran.summary["results"]])


@pytest.mark.parametrize("name", ["grouped", "1-D", "cardioid"])
def test_an_audit_is_the_same_with_and_without_the_copy(audit_case, name):
    lowered, eager = audit_case(name=name), audit_case("--eager", name=name)
    assert [ran.summary["steering"]["path"] for ran in (lowered, eager)] == ["lowered", "eager"]
    assert "lowered copy" in lowered.stdout
    assert robust(eager).min() < robust(eager).max() / 2
    np.testing.assert_allclose(robust(lowered), robust(eager), atol=1)


def test_a_small_job_is_not_copied(run_lin):
    assert "too small" in run_lin().summary["steering"]["reason"]


def test_a_model_that_cannot_be_traced_runs_eagerly(audit_case):
    ran = audit_case(first=lambda z: z if z.isfinite().all() else None)
    assert (ran.code, ran.summary["steering"]["path"]) == (0, "eager")
    assert "cannot be traced" in ran.summary["steering"]["reason"]


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda scores: scores * 1.01, "output differed"),
        (lambda scores: (scores + scores.detach()) / 2, "gradient differed"),
        (lambda scores: scores[99], "IndexError"),
    ],
)
def test_a_wrong_copy_is_not_used(audit_case, monkeypatch, spoil, words):
    monkeypatch.setattr("cvaudit.auditing.copies.as_module", lambda g: nn.Sequential(as_module(g), Function(spoil)))
    steering = audit_case("--attacks", "phase").summary["steering"]
    assert (steering["path"], words in steering["reason"]) == ("eager", True)


@pytest.mark.parametrize("spoil", [lambda scores: scores.flip(1), lambda scores: scores[999]], ids=["lies", "fails"])
def test_a_copy_that_goes_wrong_later_changes_no_verdict(audit_case, monkeypatch, spoil):
    expected, later = (
        robust(audit_case("--eager")),
        Function(lambda scores: spoil(scores) if len(scores) > 40 else scores),
    )
    monkeypatch.setattr("cvaudit.auditing.copies.as_module", lambda graph: nn.Sequential(as_module(graph), later))
    monkeypatch.setattr("cvaudit.auditing.steering._LONG_JOB", 10**9)
    ran = audit_case()
    assert ran.summary["steering"]["path"] == "lowered"
    np.testing.assert_allclose(robust(ran), expected, atol=1)


def test_bfloat16_steers_but_does_not_decide(audit_case, monkeypatch):
    expected = robust(audit_case("--eager", name="1-D"))
    monkeypatch.setattr("cvaudit.auditing.copies.has_fast_bfloat16", lambda device: True)
    assert audit_case("--device", "cpu", name="1-D").summary["steering"]["extras"] == []
    monkeypatch.setattr("cvaudit.auditing.copies._LEAST_PRODUCTS", (0, 0))
    ran = audit_case("--device", "cpu", name="1-D")
    assert (ran.summary["steering"]["extras"], "gradient_mended" in ran.diagnostics) == (["bfloat16"], False)
    np.testing.assert_allclose(robust(ran), expected, atol=1)


@pytest.mark.cuda
@pytest.mark.parametrize("name", ["grouped", "1-D", "cardioid"])
def test_cuda_graphs_give_the_cpus_result(audit_case, name):
    ran = audit_case("--device", "cuda", name=name)
    assert "CUDA graphs" in ran.summary["steering"]["extras"]
    np.testing.assert_allclose(robust(ran), robust(audit_case("--device", "cpu", "--eager", name=name)), atol=2)
