"""Laws that every threat model obeys."""

from dataclasses import dataclass

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from cvaudit.auditing.confirm import is_allowed
from cvaudit.choices import PER_ELEMENT_THREATS
from cvaudit.threats import THREATS, Region
from cvaudit.threats.interface import sign

every_threat = pytest.mark.parametrize("threat", [*map(THREATS.get, PER_ELEMENT_THREATS)], ids=PER_ELEMENT_THREATS)


@dataclass
class Case:
    clean: torch.Tensor
    eps: torch.Tensor
    gradient: torch.Tensor
    uniform: torch.Tensor

    def offsets(self, region: Region):
        """One from every way in which an attack makes them."""
        start = region.sample(self.uniform)
        stepped = start + region.paper_step(region.place(start), self.gradient, region.eps)
        wild = [50 * start, stepped, region.locate(-3 * self.clean + self.eps)]
        return [start, region.best(self.gradient), *map(region.project, wild)]

    def rise(self, point):
        return (self.gradient.cdouble().conj() * (point.cdouble() - self.clean.cdouble())).real.sum(1)

    @property
    def rounding(self):
        return 2e-6 * (self.gradient.abs().double() * (self.clean.abs() + self.eps)).sum(1)


@st.composite
def cases(draw):
    generator = torch.Generator().manual_seed(draw(st.integers(0, 2**32)))
    scale = 10 ** draw(st.floats(-6, 12))

    def spread():
        sizes = torch.tensor([0, 1e-9, 1e-3, 0.1, 1, 1, 100])[torch.randint(7, (5, 40), generator=generator)]
        return sizes * torch.randn(5, 40, dtype=torch.complex64, generator=generator)

    eps = scale * 10 ** draw(st.floats(-4, 2)) * (0.5 + torch.rand(5, 1, generator=generator))
    return Case(scale * spread(), eps, spread() / scale, torch.rand(5, 2, 40, generator=generator))


@every_threat
@given(case=cases())
def test_every_offset_is_allowed(threat, case):
    region = threat.around(case.clean, case.eps)
    for offset in case.offsets(region):
        assert is_allowed(threat, case.clean, region.place(offset), case.eps[:, 0]).all()


@every_threat
@given(case=cases())
def test_projection_leaves_allowed_points_alone(threat, case):
    region = threat.around(case.clean, case.eps)
    for offset in case.offsets(region):
        moved = region.place(region.project(offset)) - region.place(offset)
        assert (moved.abs() <= 1e-6 * (case.clean.abs() + case.eps)).all()


@every_threat
@given(case=cases())
def test_best_point_is_best_and_gains_what_is_forecast(threat, case):
    region = threat.around(case.clean, case.eps)
    best = case.rise(region.place(region.best(case.gradient)))
    assert ((best - region.gain(case.gradient)).abs() <= case.rounding).all()
    for offset in case.offsets(region):
        assert (case.rise(region.place(offset)) <= best + case.rounding).all()


@every_threat
@given(case=cases())
def test_slope_is_the_gradient_of_the_offset(threat, case):
    region = threat.around(case.clean.cdouble(), case.eps.double())
    offset = region.sample(case.uniform.double()).requires_grad_()
    point, gradient = region.place(offset), case.gradient.cdouble()
    (expected,) = torch.autograd.grad((gradient.conj() * point).real.sum(), offset)
    torch.testing.assert_close(region.slope(point.detach(), gradient), expected, rtol=1e-8, atol=0)


@pytest.mark.parametrize("name", ["phase", "magnitude"])
@given(case=cases())
def test_narrow_threats_lie_within_the_disc_and_keep_zeros(name, case):
    region = THREATS[name].around(case.clean, case.eps)
    assert region.within == ("regular",)
    for offset in case.offsets(region):
        point = region.place(offset)
        assert is_allowed(THREATS["regular"], case.clean, point, case.eps[:, 0]).all()
        assert (point[case.clean == 0] == 0).all()


@every_threat
@given(case=cases())
def test_zero_epsilon_moves_nothing(threat, case):
    region = threat.around(case.clean, 0 * case.eps)
    for offset in (region.sample(case.uniform), region.best(case.gradient)):
        torch.testing.assert_close(region.place(offset), case.clean, rtol=3e-7, atol=0)


@pytest.mark.parametrize(
    ("name", "clean", "point", "allowed"),
    [
        ("regular", 1, 1 + 0.5j, True),
        ("regular", 1, 1.5 + 0.5j, False),  # real and imaginary parts stepped separately
        ("regular", 1, 1.5001, False),
        ("regular", 1, complex("nan"), False),
        ("phase", 0.2, -0.2, True),
        ("phase", 1, 1j, False),
        ("phase", 1, 1.001, False),
        ("phase", 0, 0.001, False),
        ("magnitude", 0.2j, 0, True),
        ("magnitude", 0.2j, -0.1j, False),
        ("magnitude", 1, 1 + 0.001j, False),
        ("magnitude", 0, 0.1, False),
    ],
)
def test_the_independent_check(name, clean, point, allowed):
    clean, point = (torch.tensor([[value]], dtype=torch.complex64) for value in (clean, point))
    assert is_allowed(THREATS[name], clean, point, torch.tensor([0.5])).item() is allowed


@pytest.mark.parametrize(("name", "share"), [("regular", 0.25), ("phase", 0.49), ("magnitude", 0.5)])
def test_random_starts_are_uniform(name, share):
    clean = torch.ones(1, 20000, dtype=torch.complex64)
    region = THREATS[name].around(clean, torch.tensor([[0.8]]))
    point = region.place(region.sample(torch.rand(1, 2, 20000, generator=torch.Generator().manual_seed(0))))
    assert ((point - clean).abs() < 0.4).float().mean().item() == pytest.approx(share, abs=0.015)
    assert (point.imag.mean().abs() < 0.015).item()


def test_sign_of_subnormal_values_is_finite():
    values = torch.tensor([1e-40 + 0j, -3e-41 + 4e-41j, 0j])
    torch.testing.assert_close(sign(values), torch.tensor([1, -0.6 + 0.8j, 0]), atol=1e-3, rtol=0)
