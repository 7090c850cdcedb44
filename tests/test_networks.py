"""Our networks, against PyTorch's own layers and by law."""

from itertools import product

import pytest
import torch
from torch import nn

from cvaudit.errors import InputError
from cvaudit.models.networks.architecture import Architecture
from cvaudit.models.networks.build import build_network, count_parameters
from cvaudit.models.networks.convolutions import Conv, DepthwiseConv
from cvaudit.models.networks.layers import Cardioid, ModReLU
from cvaudit.models.networks.norms import WhiteningBatchNorm, WhiteningLayerNorm
from cvaudit.models.networks.presets import PRESETS, narrowed
from cvaudit.models.networks.twin import start_as_twin
from cvaudit.training.start import starting_network

FAMILIES = ("resnet", "convnext")


@pytest.fixture(autouse=True)
def _seeded():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield


def small(name, **changes):
    shared = {"is_complex": True, "dims": 2, "channels": 2, "classes": 3, "stem_size": 3, "scale": 2, "pools": True}
    return Architecture(name=name, widths=(4, 4, 6), depths=(2, 1), **shared | changes)


def preset(name, **changes):
    chosen = PRESETS[name]
    shape = {key: getattr(chosen, key) for key in ("widths", "depths", "stem_size", "pools")}
    return small(chosen.family).model_copy(update=shape | {"is_complex": False} | changes)


def samples(dims=2, count=5):
    return torch.randn(count, 2, *[17] * dims, dtype=torch.complex64)


def planes(z):
    return torch.cat([z.real, z.imag], 1) if z.is_complex() else z


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
@pytest.mark.parametrize(
    ("kind", "window"),
    [
        (Conv, {"kernel_size": 3, "stride": 2, "padding": 1}),
        (DepthwiseConv, {"kernel_size": 7, "padding": 3, "groups": 3}),
        (DepthwiseConv, {"kernel_size": (1, 7), "padding": (0, 3), "groups": 3}),
    ],
)
def test_convolutions_equal_pytorchs_in_output_and_gradients(kind, window, dtype):
    ours, theirs = kind(3, 3, **window, dtype=dtype), nn.Conv2d(3, 3, **window, dtype=dtype)
    theirs.load_state_dict(ours.state_dict())
    z = torch.randn(4, 3, 5, 9, dtype=dtype, requires_grad=True)
    results = [
        (output, *torch.autograd.grad(output.sin().sum(), [z, *layer.parameters()]))
        for layer, output in ((ours, ours(planes(z))), (theirs, planes(theirs(z))))
    ]
    torch.testing.assert_close(*results)


def test_activations_follow_their_formulas():
    z = torch.randn(4, 3, 5, 5, dtype=torch.complex64)
    torch.testing.assert_close(ModReLU(3)(planes(z)), planes((z.abs() - 0.5).relu() * z.sgn()), atol=1e-3, rtol=0)
    torch.testing.assert_close(Cardioid()(planes(z)), planes((1 + z.angle().cos()) * z / 2), atol=1e-3, rtol=0)


@pytest.mark.parametrize(("norm", "over"), [(WhiteningBatchNorm, (0, 2, 3)), (WhiteningLayerNorm, 1)])
def test_whitening_leaves_the_identity_as_covariance(norm, over):
    real, other = torch.randn(2, 8, 64, 4, 4)
    real, imag = norm(64)(torch.cat([3 * real + 1, real + other], 1)).detach().chunk(2, 1)
    for moment, expected in ((real, 0), (imag, 0), (real * imag, 0), (real * real, 1), (imag * imag, 1)):
        assert (moment.mean(over) - expected).abs().max() < 0.01


@pytest.mark.parametrize(
    ("name", "dims", "layers"),
    list(product(FAMILIES, (1, 2), [{"is_complex": False}, {}, {"norm": "whitening", "activation": "modrelu"}])),
)
def test_mixed_precision_is_close_and_eval_mode_reads_one_sample_even_of_zeros(name, dims, layers):
    network, z = build_network(small(name, dims=dims, **layers)), samples(dims)
    exact, mixed = network(3 * z + 1), network.in_mixed_precision(3 * z + 1)
    assert 0 < (mixed - exact).abs().max() < 0.1
    mixed.sum().backward()
    z[0] = 0
    logits = network.eval()(z.requires_grad_())
    torch.testing.assert_close(logits, torch.cat([network(one) for one in z.split(1)]), atol=1e-4, rtol=1e-4)
    assert torch.autograd.grad(logits.sum(), z)[0].isfinite().all()


@pytest.mark.parametrize(("name", "published"), [("resnet18", 11_689_512), ("convnext-tiny", 28_589_128)])
def test_full_size_networks_have_the_published_parameter_count(name, published):
    """Those take three real channels. Two complex ones are four."""
    network = preset(name, classes=1000)
    assert count_parameters(network) == published + network.widths[0] * network.stem_size**2


@pytest.mark.parametrize(("name", "dims"), [("resnet8", 1), ("resnet8", 2), ("convnext-mini", 2), ("resnet18", 2)])
def test_a_pair_matches_in_real_parameters(name, dims):
    real = preset(name, dims=dims)
    partner = narrowed(real.model_copy(update={"is_complex": True}), count_parameters(real))
    stored = sum(weight.nbytes for weight in build_network(partner).parameters())
    assert stored / 4 == pytest.approx(count_parameters(real), rel=0.02)


def test_a_giant_is_refused_before_it_is_built():
    with pytest.raises(InputError, match="at most 250,000,000"):
        build_network(preset("resnet18", widths=(4096,) * 5))


@pytest.mark.parametrize(("name", "dims", "norm"), list(product(FAMILIES, (1, 2), ("split", "whitening"))))
def test_a_twin_starts_as_the_real_network_and_can_leave_it(name, dims, norm):
    real, twin = (build_network(small(name, dims=dims, **kind)) for kind in ({"is_complex": False}, {"norm": norm}))
    z = samples(dims)
    with torch.no_grad():  # as if trained
        real(3 * z + 1)
        for weight in real.parameters():
            weight += 0.1 * torch.randn_like(weight)
    start_as_twin(twin, real.state_dict())
    for is_training, x in product((False, True), (z.real + 0j, z)):
        torch.testing.assert_close(twin.train(is_training)(x), real.train(is_training)(x), atol=1e-4, rtol=1e-4)
    twin(z).square().sum().backward()
    assert all(
        weight.grad.imag.any()
        for key, weight in twin.named_parameters()
        if key.endswith("conv.weight") and weight.is_complex()
    )


@pytest.mark.parametrize(("arch", "name"), [("resnet18", "resnet18"), ("convnext-atto", "convnext_atto.d2_in1k")])
def test_a_twin_of_a_timm_network_reproduces_it_on_real_images(monkeypatch, arch, name):
    timm = pytest.importorskip("timm")
    source = timm.create_model(name, in_chans=2, num_classes=3).eval()
    monkeypatch.setattr(timm, "create_model", lambda *_, **__: source)
    twin, images = starting_network(preset(arch, is_complex=True), f"timm:{name}", 0), torch.randn(2, 2, 40, 40)
    torch.testing.assert_close(twin.eval()(2 * images + 0j), source(images), atol=1e-4, rtol=1e-4)
    with pytest.raises(InputError, match="not the network of --arch"):
        starting_network(preset("resnet8"), f"timm:{name}", 0)


def test_a_wide_convolution_trains_with_the_same_values_and_gradients():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        conv, planes = Conv(64, 5, 3, 2, 1, dtype=torch.complex64), torch.randn(2, 128, 5, 5, requires_grad=True)
    outputs = [conv.train(mode)(planes) for mode in (True, False)]
    seen = [(out, *torch.autograd.grad(out.square().sum(), (planes, conv.weight, conv.bias))) for out in outputs]
    torch.testing.assert_close(*seen, atol=1e-4, rtol=1e-4)
