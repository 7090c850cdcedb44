"""One code path for every device."""

import numpy as np
import pytest
import torch
from networks import Function, exact_survivors, random_problem, rough_problem, two_logits

from cvaudit.auditing.run import run_audit
from cvaudit.config.audit import Settings
from cvaudit.models.device import full_precision

EVERYTHING = "--attacks", "regular,phase,magnitude,paper,phase:noise,smooth-phase", "--eps", "0,0.02,0.1,0.5"
EVERYTHING += "--angles", "2,10", "--gallery"


def polar_problem():
    _, samples, _ = rough_problem()
    network = Function(lambda z: two_logits(z.angle().mean(1) + z.abs().mean(1) - 0.9))
    return network, samples, network(torch.from_numpy(samples)).argmax(1).numpy()


CASES = pytest.mark.parametrize(
    ("problem", "options"),
    [
        (rough_problem, ()),
        (polar_problem, ()),
        (
            polar_problem,
            ("--attacks", "phase,global-phase", "--metric", "auroc", "--domain", "kspace", "--effort", "quick"),
        ),
    ],
)


@CASES
def test_no_tensor_is_made_on_the_default_device(audit, problem, options):
    """With `meta` as the default, a tensor made without the samples' device has no values, and the audit fails."""
    arguments = *problem(), *EVERYTHING, *options, "--device", "cpu"
    expected = audit(*arguments)
    with torch.device("meta"):
        ran = audit(*arguments)
    assert ran.code == expected.code, ran.stderr
    assert ran.summary["per_sample"] == expected.summary["per_sample"]


def test_tf32_is_off_while_the_model_runs_and_restored_after():
    before = torch.backends.cudnn.conv.fp32_precision
    with full_precision():
        assert not torch.backends.cudnn.allow_tf32
        assert not torch.backends.cuda.matmul.allow_tf32
    assert torch.backends.cudnn.conv.fp32_precision == before == "tf32"


def test_progress_adds_up_and_global_seeds_are_left_alone(audit):
    settings = Settings.model_validate(audit(*polar_problem(), *EVERYTHING).summary["settings"])
    shares, seed = [], torch.get_rng_state()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("networks.UNDER_TEST", polar_problem()[0])
        run_audit(settings.model_copy(update={"overwrite": True}), shares.append)
    assert (min(shares), sum(shares)) == (0, pytest.approx(1))
    assert torch.equal(torch.get_rng_state(), seed)


@pytest.mark.cuda
@pytest.mark.parametrize("scale", [1e-6, 1, 1e12])
def test_cuda_gives_the_closed_form(audit, scale):
    problem, grid = random_problem(seed=0, classes=5, scale=scale), [0.02 * scale, 0.1 * scale, 0.5 * scale]
    expected = {t: [exact_survivors(*problem, t, eps) for eps in grid] for t in ("regular", "phase", "magnitude")}
    ran = audit(*problem, "--eps", ",".join(map(repr, grid)))
    assert (ran.code, ran.summary["device"][:4]) == (0, "cuda")
    for threat, survivors in expected.items():
        np.testing.assert_array_equal(ran.survivors(threat), survivors)


@pytest.mark.cuda
@CASES
def test_cuda_agrees_with_the_cpu(audit, problem, options):
    cpu, cuda = (
        audit(*problem(), *EVERYTHING, *options, "--device", device).summary["results"] for device in ("cpu", "cuda")
    )
    np.testing.assert_allclose([row["robust"] for row in cuda], [row["robust"] for row in cpu], atol=2)
