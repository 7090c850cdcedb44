"""Checkpoints, `--model` and `--input`."""

from pathlib import Path

import numpy as np
import pytest
import torch
from networks import LIN_LABELS, LIN_SAMPLES, Function, Lin
from safetensors.torch import save_file
from torch import nn

WEIGHTS = Lin().state_dict()
BRACKET = "--attacks", "regular", "--eps", "0.27,0.33"


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.safetensors", lambda path: save_file(WEIGHTS, path)),
        ("a.bin", lambda path: save_file(WEIGHTS, path)),
        ("b.pt", lambda path: torch.save({f"module._orig_mod.{key}": w for key, w in WEIGHTS.items()}, path)),
        ("c.pt", lambda path: torch.save({"state_dict": WEIGHTS, "metrics": {"loss": torch.tensor(0.1)}}, path)),
        ("a.pth", lambda path: torch.save(WEIGHTS, path, _use_new_zipfile_serialization=False)),
        (
            "a.pt",
            lambda path: torch.save({"epoch": 3, "model": WEIGHTS, "optimizer": {"state": {}}, "notes": {}}, path),
        ),
    ],
)
def test_state_dicts_load(run_lin, name, save):
    save(name)
    assert run_lin(*BRACKET, checkpoint=name).column("regular") == [3, 0]


class Touches:
    def __reduce__(self):
        return Path.touch, (Path("touched"),)


def test_nothing_in_a_checkpoint_is_executed(run_lin, monkeypatch):
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
    torch.save({**WEIGHTS, "extra": Touches()}, "lin.pt")
    assert run_lin().refuses("lin.pt", "could run code")
    assert not Path("touched").exists()


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_torchscript_is_refused(run_lin):
    torch.jit.trace(nn.Linear(2, 2), torch.ones(1, 2)).save("lin.pt")
    assert run_lin().refuses("TorchScript")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ({}, ["missing", "'direction'"]),
        ({**WEIGHTS, "more": torch.ones(1)}, ["no place", "'more'"]),
        ({"direction": WEIGHTS["direction"][:3]}, ["size mismatch", "direction"]),
        ({"model": WEIGHTS, "ema": WEIGHTS}, ["several sets", "'ema'"]),
        ({"epoch": 3}, ["no state dict"]),
        ({0: torch.ones(3)}, ["no state dict"]),
        (torch.ones(3), ["holds a Tensor"]),
        ({"cvaudit_format": 99}, ["format 99", "Upgrade"]),
        ({"cvaudit_format": 1}, ["damaged"]),
    ],
)
def test_the_wrong_weights_are_refused(run_lin, content, words):
    torch.save(content, "lin.pt")
    assert run_lin().refuses("lin.pt", *words)


@pytest.mark.parametrize("name", ["a.pt", "a.safetensors"])
@pytest.mark.parametrize(
    ("content", "words"),
    [
        (lambda whole: whole[:-30], "cut short"),
        (lambda whole: b"", "empty"),
        (lambda whole: b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (lambda whole: b"\n<!DOCTYPE html><html>", "web page"),
    ],
)
def test_a_failed_download_is_named(run_lin, name, content, words):
    (save_file if name.endswith("safetensors") else torch.save)(WEIGHTS, name)
    Path(name).write_bytes(content(Path(name).read_bytes()))
    assert run_lin(checkpoint=name).refuses(name, words)


def test_an_imaginary_part_is_never_dropped(run_lin):
    Path("real.py").write_text("import torch\nnet = torch.nn.Linear(16, 2, bias=False)\n")
    torch.save({"weight": torch.ones(2, 16, dtype=torch.complex64)}, "lin.pt")
    assert run_lin("--model", "real.py:net").refuses("'weight' is complex")


def test_weights_need_a_model(cli, run_lin):
    assert cli("run", "lin.pt", "--data", "lin.npz").refuses("--model FILE.py:NAME")


@pytest.mark.parametrize(
    ("source", "factory", "words"),
    [
        ("", "net.py", "FILE.py:NAME"),
        ("", "absent.py:f", "absent.py: cannot read"),
        ("", "no_such_module:f", "No module named"),
        ("def build(): ...", "net.py:biuld", "Did you mean 'build'?"),
        ("def f(): return 3", "net.py:f", "gave a int"),
        ("def f(width): ...", "net.py:f", "'width'"),
        ("def f(:", "net.py:f", "SyntaxError"),
        ("raise SystemExit(0)", "net.py:f", "SystemExit"),
    ],
)
def test_a_bad_factory_is_named(run_lin, source, factory, words):
    Path("net.py").write_text(source + "\n")
    assert run_lin("--model", factory).refuses(words)


def test_a_tied_weight_need_be_stored_only_once(run_lin):
    Path("tied.py").write_text(
        "import networks, torch\nnet = networks.Lin()\nnet.register_buffer('twin', net.direction)\n"
    )
    assert run_lin("--model", "tied.py:net", *BRACKET).column("regular") == [3, 0]


@pytest.mark.parametrize("module", ["lin_neighbour", ".lin_neighbour"])
def test_a_model_file_can_import_its_neighbours(run_lin, module):
    Path("code").mkdir()
    Path("code/lin_neighbour.py").write_text("from networks import Lin\n")
    Path("code/net.py").write_text(f"from {module} import Lin\n")
    assert run_lin("--model", "code/net.py:Lin", *BRACKET).column("regular") == [3, 0]


TO_COMPLEX = {
    "re-im": lambda x: torch.complex(x[:, :2], x[:, 2:]),
    "interleaved": lambda x: torch.complex(x[:, ::2], x[:, 1::2]),
    "mag-phase": lambda x: torch.polar(x[:, :2], x[:, 2:]),
}


@pytest.mark.parametrize("form", TO_COMPLEX)
def test_real_networks_face_the_same_set(audit, form):
    network = Lin(before=lambda x: TO_COMPLEX[form](x).flatten(1))
    ran = audit(network, LIN_SAMPLES.reshape(3, 2, 8), LIN_LABELS, "--input", form, "--eps", "0.29,0.32,0.35,0.51")
    assert [ran.column(t) for t in ("regular", "phase", "magnitude")] == [[3, 0, 0, 0], [3, 3, 0, 0], [3, 3, 3, 0]]


def test_magnitude_input(audit):
    network = Function(lambda x: 0.7 - x.mean(1))
    ran = audit(network, LIN_SAMPLES, LIN_LABELS, "--input", "magnitude", "--eps", "0.27,0.33")
    assert (ran.code, ran.column("regular"), ran.column("phase")) == (0, [3, 0], [3, 3])


def test_normalisation_keeps_epsilons_units(audit):
    network = Lin(before=lambda x: torch.complex(x[:, 0] * 2 + 1, x[:, 1] * 5 - 3))
    options = "--input", "re-im", "--input-mean", "1,-3", *BRACKET
    assert audit(network, LIN_SAMPLES[:, None], LIN_LABELS, *options, "--input-std", "2,5").column("regular") == [3, 0]
    assert audit(network, LIN_SAMPLES[:, None], LIN_LABELS, *options, "--input-std", "2,5,1").refuses("--input-std")


def test_a_missing_channel_axis_is_added(audit):
    convolution = nn.Conv1d(2, 1, 16, bias=False)
    convolution.weight.data = -torch.view_as_real(WEIGHTS["direction"]).T[None] / 16
    network = nn.Sequential(convolution, Function(lambda s: s + 0.3))
    assert audit(network, LIN_SAMPLES, LIN_LABELS, "--input", "re-im", *BRACKET).column("regular") == [3, 0]
    assert audit(network, LIN_SAMPLES, LIN_LABELS).refuses("complex64 input shaped (2, 16)", "--input", "re-im")


def test_a_batch_of_two_is_not_taken_for_two_channels(audit):
    network = nn.Sequential(nn.Conv1d(1, 2, 16), nn.Flatten())
    network[0].weight.data, network[0].bias.data = torch.eye(2, 1).expand(2, 16)[:, None] / 16, torch.tensor([0, 0.7])
    assert audit(network, LIN_SAMPLES, LIN_LABELS, "--input", "magnitude", *BRACKET).column("regular") == [3, 0]


def test_a_half_precision_network_gets_half_precision(audit):
    network = nn.Linear(16, 1).half()
    network.weight.data[:], network.bias.data[:] = -1 / 16, 0.7
    assert audit(network, LIN_SAMPLES, LIN_LABELS, "--input", "magnitude", *BRACKET).column("regular") == [3, 0]


def test_a_double_precision_network_gets_double_precision(audit):
    network = Lin(before=lambda z: z - 1e9)
    network.direction = network.direction.cdouble()
    assert audit(network, LIN_SAMPLES.astype(np.complex128) + 1e9, LIN_LABELS, *BRACKET).column("regular") == [3, 0]
