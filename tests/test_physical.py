"""Structured phase errors, noise and k-space, against answers that are known."""

import itertools

import h5py
import numpy as np
import pytest
import torch
from networks import LIN_LABELS, LIN_SAMPLES, Function, Lin, Linear, exact_survivors, random_problem, two_logits
from scipy.optimize import linprog
from torch import nn

from cvaudit.auditing.confirm import is_allowed
from cvaudit.choices import STRUCTURED_THREATS
from cvaudit.threats import THREATS, Geometry

ANGLES = np.array([1, 2, 5, 10, 20, 45, 90, 180])


def leads(network, samples, labels):
    """Each rival's lead is the real part of the sum of these terms, plus this constant."""
    weight, bias = network.weight.numpy().astype(complex), network.bias.numpy().astype(float)
    constant = bias - bias[labels][:, None]
    constant[np.arange(len(labels)), labels] = -np.inf
    return (weight - weight[labels][:, None]).conj() * samples.reshape(len(samples), 1, -1), constant


def survivors_of_fields(problem, fields):
    terms, constant = leads(*problem)
    return ((terms @ np.exp(1j * fields).T).real + constant[..., None]).max((1, 2)) < 0


@pytest.mark.parametrize("effort", ["quick", "standard"])
@pytest.mark.parametrize(("classes", "scale"), [(2, 1), (6, 1e-6), (24, 1e9)])
def test_global_phase_gives_the_closed_form(audit, classes, scale, effort):
    problem, angles = random_problem(3, classes, scale, count=200), np.array([0, 0.3, 1, 7.7, 20, 61, 135, 180])
    ran = audit(*problem, "--attacks", "global-phase", "--angles", ",".join(map(str, angles)), "--effort", effort)
    terms, constant = leads(*problem)
    short = np.maximum(0, abs(np.angle(terms.sum(2))) - np.radians(angles)[:, None, None])
    expected = (abs(terms.sum(2)) * np.cos(short) + constant).max(2) < 0
    assert expected[1].sum() > expected[4].sum() > expected[-1].sum()
    np.testing.assert_array_equal(ran.survivors("global-phase"), expected)
    assert ran.column("global-phase", "eps") == angles.tolist()
    assert {(row["unit"], row["eps_db"]) for row in ran.summary["results"]} == {("degrees", None)}


@pytest.mark.parametrize("shape", [(2, 12), (1, 6, 7)])
def test_a_ramp_breaks_what_a_fine_grid_of_ramps_breaks(audit, shape):
    problem = random_problem(5, 4, shape=shape, count=100)
    positions = np.meshgrid(np.zeros(shape[0]), *(np.linspace(-1, 1, size) for size in shape[1:]), indexing="ij")[1:]
    slopes = np.array([*itertools.product(np.linspace(-1, 1, 81), repeat=len(positions))])
    fields = slopes[abs(slopes).sum(1) <= 1 + 1e-9] @ np.reshape(positions, (len(positions), -1))
    expected = np.array([survivors_of_fields(problem, np.radians(angle) * fields) for angle in ANGLES])
    assert expected[0].sum() > expected[4].sum() > expected[-1].sum()
    np.testing.assert_array_equal(audit(*problem, "--attacks", "phase-ramp").survivors("phase-ramp"), expected)


def test_a_smooth_field_reaches_the_linear_programs_optimum(audit):
    shape, angle = (1, 9, 9), 0.5
    network, samples, _ = random_problem(2, 2, shape=shape, count=1)
    u, v = (axis.ravel() for axis in np.meshgrid(*[np.linspace(-1, 1, 9)] * 2))
    basis = np.stack([u**0, u, v, u * u, u * v, v * v], 1)
    terms = leads(network, samples, np.array([0]))[0][0, 1]
    field = basis @ linprog(terms.imag @ basis, np.vstack([basis, -basis]), np.ones(162), bounds=(None, None)).x
    network.bias[:] = torch.tensor([(terms @ np.exp(1j * np.radians(angle) * field)).real, 0])
    ran = audit(network, samples, [0], "--attacks", "smooth-phase", "--angles", f"{0.99 * angle},{1.02 * angle}")
    assert ran.column("smooth-phase") == [1, 0]


def test_only_true_containments_carry_breaks(audit):
    samples = np.ones((2, 1, 16), np.complex64)
    reads_phase = Function(lambda z: two_logits(z.mean((1, 2)).real - 0.5))
    reads_slope = Function(lambda z: two_logits(0.05 - (z[..., 1:] * z[..., :-1].conj()).mean((1, 2)).imag.abs()))
    options = "--attacks", "global-phase,phase-ramp,smooth-phase", "--angles", "10,70"
    for network, expected in ((reads_phase, [[2, 0], [2, 2], [2, 0]]), (reads_slope, [[2, 2], [2, 0], [2, 0]])):
        ran = audit(network, samples, [0, 0], *options)
        assert [ran.column(name) for name in options[1].split(",")] == expected


def test_a_narrow_window_of_rotations_is_found_without_any_gradient(audit):
    network = Function(lambda z: two_logits(((z.mean(1).angle().rad2deg() + 133).abs() > 1.1).float() - 0.5))
    for threat, code in (("global-phase", 0), ("smooth-phase", 3)):
        ran = audit(network, np.ones((2, 8), np.complex64), [0, 0], "--attacks", threat, "--angles", "90,180")
        assert (ran.code, ran.column(threat)) == (code, [0 if code else 2, 0])


def test_a_model_that_reads_only_the_magnitude_survives(audit):
    network = Function(lambda z: two_logits(z.abs().mean(1) - 0.9))
    ran = audit(network, LIN_SAMPLES, LIN_LABELS, "--attacks", ",".join(STRUCTURED_THREATS))
    assert (ran.code, {row["robust"] for row in ran.summary["results"]}) == (0, {3})


@pytest.mark.parametrize("name", STRUCTURED_THREATS)
@pytest.mark.parametrize("shape", [(3,), (2, 50), (1, 2, 9), (2, 5, 4, 6)])
def test_fields_are_allowed_up_to_their_angle_and_no_further(name, shape):
    threat, generator = THREATS[name].on(Geometry.of(shape)), torch.Generator().manual_seed(0)
    clean, gradient = torch.randn(2, 4, int(np.prod(shape)), dtype=torch.complex64, generator=generator)
    clean[:, 1], eps = 0, torch.tensor([0.1, 5, 90, 180])
    region = threat.around(clean, eps[:, None])
    drawn = region.sample(torch.rand(4, 2, clean.shape[1], generator=generator))
    for offset in (drawn, region.best(gradient), region.project(100 * drawn)):
        assert is_allowed(threat, clean, region.place(offset), eps).all()
    point = region.place(region.best(gradient))
    assert not is_allowed(threat, clean, point, eps / 50).any()
    assert not is_allowed(threat, clean, point * 1.001, eps).any()
    if shape[-1] > 3:
        point[:, 3] *= np.exp(-0.001j)
        assert not is_allowed(threat, clean, point, 2 * eps).any()


@pytest.mark.parametrize(
    ("shape", "axes"),
    [((128,), (0,)), ((1, 128), (1,)), ((8, 1024), (1,)), ((64, 64), (0, 1)), ((2, 64, 64), (1, 2)),
     ((64, 64, 2), (0, 1)), ((1024, 2), (0,)), ((16, 4, 4), (1, 2)), ((1, 8, 64, 64), (1, 2, 3))],
)  # fmt: skip
def test_the_axes_of_space_are_told_from_channels(shape, axes):
    assert Geometry.of(shape).axes == axes


def test_axes_can_be_named_and_are_recorded(audit):
    problem = random_problem(0, 2, shape=(2, 12))
    assert audit(*problem, "--attacks", "phase-ramp").summary["settings"]["axes"] == [1]
    assert audit(*problem, "--attacks", "phase-ramp", "--axes", "0,-1").summary["settings"]["axes"] == [0, 1]
    assert audit(*problem, "--attacks", "phase-ramp", "--axes", "2").refuses("--axes", "(2, 12)")


def test_an_option_that_no_attack_reads_is_pointed_out(run_lin):
    assert "option_unused" in run_lin("--attacks", "global-phase", "--eps", 5).diagnostics
    assert "option_unused" not in run_lin("--attacks", "global-phase,phase", "--eps", 5, "--angles", 5).diagnostics


def test_noise_is_uniform_over_each_set(audit):
    samples, labels = np.ones((2000, 1), np.complex64), np.zeros(2000, int)
    network = Function(lambda z: two_logits(z[:, 0].real - 0.5))
    ran = audit(network, samples, labels, "--attacks", "regular:noise,phase:noise,magnitude:noise", "--eps", "0.4,1,2")
    segment_of_disc = (np.pi / 3 - 3**0.5 / 4) / np.pi
    for name, level, share in (("regular", 1, 1 - segment_of_disc), ("phase", 2, 1 / 3), ("magnitude", 1, 3 / 4)):
        survivors = ran.column(f"{name}:noise")
        assert (survivors[0], survivors[level]) == (2000, pytest.approx(2000 * share, abs=70))


def test_noise_needs_no_gradient(audit):
    ran = audit(Lin(before=torch.Tensor.detach), LIN_SAMPLES, LIN_LABELS, "--attacks", "phase:noise", "--eps", 0.01)
    assert (ran.code, ran.column("phase:noise")) == (0, [3])


def centred(transform, values, axes):
    return np.fft.fftshift(transform(np.fft.ifftshift(values, axes), axes=axes, norm="ortho"), axes)


@pytest.mark.parametrize(("shape", "axes"), [((2, 13), (-1,)), ((2, 5, 6), (-2, -1))])
def test_kspace_gives_the_closed_form_and_leaves_unsampled_entries_alone(audit, cli, shape, axes):
    in_kspace, kspace, labels = random_problem(4, 3, shape=shape)
    sampled = np.arange(shape[-1]) % 2 == 0
    kspace = np.where(kspace == 0, 0.5, kspace) * sampled
    weight = in_kspace.weight.numpy().reshape(-1, *shape)
    network = Linear(centred(np.fft.ifftn, weight, axes).reshape(3, -1).astype(np.complex64), in_kspace.bias)
    images = centred(np.fft.ifftn, kspace, axes).astype(np.complex64)
    grid = [0.02, 0.1, 0.3, 1]
    ran = audit(network, images, labels, "--domain", "kspace", "--eps", ",".join(map(str, grid)), "--save-examples")
    blind_there = Linear((weight * sampled).reshape(3, -1), in_kspace.bias)
    for threat in ("regular", "phase", "magnitude"):
        expected = np.array([exact_survivors(blind_there, kspace, labels, threat, eps) for eps in grid])
        assert expected[0].sum() > expected[-1].sum()
        np.testing.assert_array_equal(ran.survivors(threat), expected, err_msg=threat)
    with h5py.File("0/examples.h5") as file:
        assert abs(centred(np.fft.fftn, file["regular/adversarial"][:], axes)[..., ~sampled]).max() < 1e-5
    assert cli("verify", "0").code == 0


def test_kspace_sees_across_a_branch_cut(audit):
    samples = np.full((4, 1, 64), np.exp(3.1j), np.complex64)
    network = Function(lambda z: two_logits(z.angle().mean((1, 2)) - 1))
    ran = audit(
        network,
        samples + 0.003 * random_problem(0, 2, shape=(1, 64), count=4)[1],
        [0] * 4,
        "--domain",
        "kspace",
        "--eps",
        "0.001,0.1",
    )
    assert ran.column("regular") == [4, 0]


def test_structured_breaks_verify(audit, cli):
    ran = audit(*random_problem(1, 3), "--attacks", "smooth-phase,phase-ramp,phase:noise", "--save-examples")
    assert ran.column("smooth-phase")[-1] < ran.column("smooth-phase")[0]
    assert cli("verify", "0").code == 0
    with h5py.File("0/examples.h5", "r+") as file:
        file["smooth-phase/eps"][...] = 0.01
    assert "outside the allowed set" in cli("verify", "0").stdout


def test_a_random_model_is_scanned_too(audit):
    network = nn.Sequential(Function(lambda z: z + 0.05 * torch.randn_like(z)), Lin())
    ran = audit(network, LIN_SAMPLES, LIN_LABELS, "--attacks", "global-phase,smooth-phase", "--angles", "2,45")
    assert ran.column("global-phase") == ran.column("smooth-phase") == [3, 0]
