"""Checkpoints as people really save them."""

import argparse
import pickle
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import saved_networks
import torch
from safetensors.torch import save_file
from saved_networks import Net, OwnNorm, Rigid, problem
from torch import nn

from cvaudit.config.model import CallOptions, ModelOptions
from cvaudit.models.checkpoint import read_checkpoint
from cvaudit.models.described import save_checkpoint
from cvaudit.models.fitting import fit_to_data
from cvaudit.models.inspection import describe_checkpoint
from cvaudit.models.loading import load_model
from cvaudit.models.sniffing import is_checkpoint

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::FutureWarning", "ignore::torch.jit.TracerWarning"
)
MODEL = "--model", "saved_networks:Net(4)"
TRUST = "--trust-checkpoint"


@pytest.fixture
def net(cli):
    network = problem(lambda: Net(4))
    torch.save(network.state_dict(), "plain.pt")
    return network


@pytest.fixture
def run(cli):
    attack = "--attacks", "regular", "--eps", "0.02,0.1,0.5"
    return lambda path, *options: cli("run", path, "--data", "data.npz", *attack, *options)


def prefixed(prefix, network):
    return {prefix + key: weight for key, weight in network.state_dict().items()}


def loads_as(network, path="m.pt", **options):
    loaded = load_model(ModelOptions(checkpoint=path, **{"model": MODEL[1]} | options)).network.state_dict()
    torch.testing.assert_close(loaded, network.state_dict(), rtol=0, atol=0)
    return True


def training_run(net):
    optimizer = torch.optim.Adam(net.parameters(), lr=0)
    net(torch.ones(2, 1, 8, dtype=torch.complex64)).sum().backward()
    optimizer.step()
    return {
        "model_state_dict": net.state_dict(),
        "optimizer": optimizer.state_dict(),
        "best": np.float64(0.9),
        "confusion": {"val": torch.ones(3, 3)},
        "rng": {"torch": torch.get_rng_state(), "numpy": np.random.get_state()},
        "args": argparse.Namespace(out=Path("runs"), device=torch.device("cpu")),
        "criterion": nn.CrossEntropyLoss(torch.ones(3)),
    }


def lightning(net):
    return {
        "state_dict": prefixed("model._orig_mod.", net) | {"loss_fn.weight": torch.ones(3)},
        "callbacks": {"ModelCheckpoint{}": {"best_model_score": torch.tensor(0.3), "dirpath": "logs"}},
        "hyper_parameters": {"backbone": nn.Linear(2, 2), "weight": torch.ones(3)},
    }


LAYOUTS = {
    "training run": training_run,
    "lightning": lightning,
    "parallel in a wrapper": lambda net: prefixed("module.net.backbone.", net),
    "a compiled layer": lambda net: {k.replace("conv.", "conv._orig_mod."): w for k, w in net.state_dict().items()},
    "deep": lambda net: {"run": {"best": {"weights": net.state_dict()}}},
    "beside notes": lambda net: {**net.state_dict(), "epoch": 3},
    "in a tuple": lambda net: (net.state_dict(), 3),
    "as pairs": lambda net: net.state_dict() | {"conv.weight": torch.view_as_real(net.conv.weight.data)},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_weights_are_found_without_trust(net, layout):
    torch.save(LAYOUTS[layout](net), "m.pt")
    assert loads_as(net)
    assert is_checkpoint(Path("m.pt"))


def test_the_network_may_be_the_wrapper(net):
    Path("wrap.py").write_text("import torch, saved_networks\nnet = torch.nn.Sequential(saved_networks.Net(4))\n")
    assert loads_as(nn.Sequential(net), "plain.pt", model="wrap.py:net")


@pytest.mark.parametrize(
    ("save", "key"),
    [
        (lambda other, net: {"model": other.state_dict(), "ema": net.state_dict()}, "ema"),
        (lambda other, net: {"model": other, "ema": net.state_dict()}, "ema"),
        (lambda other, net: other.state_dict() | {"ema": net.state_dict()}, "ema"),
        (lambda other, net: {"state_dict": prefixed("net.", other) | prefixed("ema.module.", net)}, "ema"),
        (lambda other, net: prefixed("", other) | prefixed("ema.", net), "ema"),
        (lambda other, net: prefixed("module.net.", net) | {"module.mean": torch.ones(1)}, "module.net"),
    ],
)
def test_weights_are_never_left_out_unasked(net, run, save, key):
    torch.save(save(Net(4), net), "m.pt")
    assert run("m.pt", *MODEL).refuses("m.pt", f"'{key}'", "--weights-key")
    assert loads_as(net, weights_key=key)
    assert run("m.pt", *MODEL, "--weights-key", key + "s").refuses(f"has no '{key}s'")


def test_a_missing_weight_is_named_under_a_prefix(net, run):
    torch.save({key: w for key, w in prefixed("model.", net).items() if "head.bias" not in key}, "m.pt")
    assert run("m.pt", *MODEL).refuses("1 of the network's weights are missing", "'head.bias'")


def test_a_lost_imaginary_part_is_refused(net, run):
    torch.save({key: weight.real for key, weight in net.state_dict().items()}, "m.pt")
    assert run("m.pt", *MODEL).refuses("'conv.weight' is real")


def test_a_tied_weight_cannot_take_two_values(run_lin):
    Path("tied.py").write_text("import networks\nnet = networks.Lin()\nnet.register_buffer('twin', net.direction)\n")
    torch.save({"direction": example(2).flatten(), "twin": -example(2).flatten()}, "lin.pt")
    assert run_lin("--model", "tied.py:net").refuses("'direction' and 'twin' differ")


@pytest.mark.parametrize(
    "names",
    [
        {"class_to_idx": {"sea": 1, "ice": 2, "land": 0}},
        {"idx_to_class": {1: "sea", 2: "ice", 0: "land"}},
        {"classes": np.array(["land", "sea", "ice"])},
    ],
)
def test_class_names_are_kept(net, names):
    torch.save({"model": net.state_dict(), **names}, "m.pt")
    assert load_model(ModelOptions(checkpoint="m.pt", model=MODEL[1])).class_names == ["land", "sea", "ice"]


def test_arguments_reach_the_factory_and_tell_audits_apart(net, run):
    tanh = run("plain.pt", "--model", "saved_networks:Net(width=4, dtype=torch.complex64, activation=nn.Tanh)")
    relu = run("plain.pt", "--model", "saved_networks:Net(4, activation=nn.ReLU)")
    assert tanh.summary["clean_correct"] == 12
    assert tanh.summary["audit_id"] != relu.summary["audit_id"]
    assert tanh.summary["per_sample"] != relu.summary["per_sample"]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("", "Arguments follow the name"),
        ("(width=)", "cannot read the arguments"),
        ("(open('made', 'w'))", "cannot read the arguments"),
        ("(4)(5)", "cannot read the arguments"),
        ("(width=false)", "Write False"),
        ("(4, depth=2)", "'depth'"),
        ("(5)", "size mismatch"),
    ],
)
def test_bad_arguments_are_named(net, run, call, words):
    assert run("plain.pt", "--model", f"saved_networks:Net{call}").refuses(words)
    assert not Path("made").exists()


def test_bare_weights_get_a_command_to_try(net, run, cli):
    Path("mine.py").write_text(Path(saved_networks.__file__).read_text())
    ran = run("plain.pt", "--limit", 9)
    assert ran.refuses("complex-valued network of 1-D convolutions, with 1 input channel and 3 outputs")
    command = shlex.split(ran.stderr.partition("Try: cvaudit")[2].replace("width=?", "width=4"))
    assert cli(*command, "--eps", "0").summary["clean_correct"] == 9


def example(count):
    return torch.randn(count, 1, 8, dtype=torch.complex64, generator=torch.Generator().manual_seed(1))


def traced(net, count=2):
    state = {key: value.clone() for key, value in net.state_dict().items()}
    module = torch.jit.trace(net, example(count), check_trace=False)
    module.load_state_dict(state)  # tracing in training mode moves the statistics
    module.save("m.pt")


def rigid(net):
    twin = Rigid(4)
    twin.load_state_dict(net.state_dict())
    traced(twin.eval(), 4)


def exported(net, count, decompose=False, **bounds):
    shapes = ({0: torch.export.Dim("batch", **bounds)},) if bounds else None
    program = torch.export.export(net, (example(count),), dynamic_shapes=shapes)
    torch.export.save(program.run_decompositions({}) if decompose else program, "m.pt2")
    shutil.move("m.pt2", "m.pt")


def slow(name, save):
    return pytest.param(save, id=name, marks=pytest.mark.slow)


WHOLE = [
    pytest.param(lambda net: torch.save(net.train(), "m.pt"), id="module"),
    pytest.param(lambda net: torch.save({"model": nn.DataParallel(net), "epoch": 3}, "m.pt"), id="nested parallel"),
    pytest.param(lambda net: Path("m.pt").write_bytes(pickle.dumps(net)), id="plain pickle"),
    pytest.param(lambda net: torch.jit.script(net.train()).save("m.pt"), id="scripted"),
    pytest.param(lambda net: traced(net.train()), id="traced in training"),
    pytest.param(lambda net: torch.jit.freeze(torch.jit.trace(net, example(2))).save("m.pt"), id="frozen"),
    pytest.param(rigid, id="traced for four"),
    pytest.param(lambda net: exported(net, 1), id="exported for one"),
    slow("old format", lambda net: torch.save(net, "m.pt", _use_new_zipfile_serialization=False)),
    slow("compiled", lambda net: torch.save(torch.compile(net), "m.pt")),
    slow("fx", lambda net: torch.save(torch.fx.symbolic_trace(net), "m.pt")),
    slow("exported in training for five", lambda net: exported(net.train(), 5)),
    slow("decomposed in training", lambda net: exported(net.train(), 5, decompose=True)),
    slow("exported for any", lambda net: exported(net, 2, min=1)),
    slow("exported for some", lambda net: exported(net, 4, min=4, max=7)),
]


@pytest.mark.parametrize("save", WHOLE)
def test_whole_networks_need_trust_and_then_give_the_same_survivors(net, run, cli, save):
    expected = run("plain.pt", *MODEL)
    assert 12 >= expected.column("regular")[0] > expected.column("regular")[1] > expected.column("regular")[2]
    save(net)
    assert run("m.pt").refuses("m.pt", "could run code", TRUST)
    ran = run("m.pt", TRUST, "--save-examples", "--out", "out")
    assert (ran.code, ran.diagnostics) == (0, expected.diagnostics), ran.stderr
    assert ran.summary["per_sample"] == expected.summary["per_sample"]
    assert cli("verify", "out").refuses(TRUST)
    assert cli("verify", "out", TRUST).code == 0
    assert is_checkpoint(Path("m.pt"))
    assert describe_checkpoint(Path("m.pt"))[-1] == ("Try", f"cvaudit run m.pt --data DATA {TRUST}")


def test_an_export_is_freed_of_its_batch_size_but_not_of_its_shape(net, run):
    exported(net, 1, decompose=True)
    network = load_model(ModelOptions(checkpoint="m.pt", trust_checkpoint=True)).network
    torch.testing.assert_close(network(example(7)), net(example(7)))
    np.savez("data.npz", x=np.ones((4, 1, 14), np.complex64), y=[0, 1, 0, 1])
    assert run("m.pt", TRUST).refuses("exported for samples shaped (1, 8)")


@pytest.mark.slow
def test_an_export_that_needs_its_batch_size_keeps_it(net, run):
    expected = run("plain.pt", *MODEL)
    net.activation.register_forward_hook(lambda layer, x, y: y.transpose(0, 1).reshape(4, 5, 6).transpose(0, 1))
    exported(net, 5)
    assert run("m.pt", TRUST).summary["per_sample"] == expected.summary["per_sample"]


def test_data_in_place_of_the_checkpoint_is_named(net, run):
    assert run("data.npz").refuses("no PyTorch checkpoint", "--data")


@pytest.mark.parametrize("save", [traced, lambda net: exported(net, 2)])
def test_a_training_mode_that_cannot_be_undone_is_refused(net, run, save):
    save(OwnNorm())
    assert run("m.pt", TRUST).refuses("training mode", "model.eval()")


def test_a_class_from_the_training_script_is_named_not_searched_for(net, run, monkeypatch):
    Path("train.py").write_text("import saved_networks\nclass Mine(saved_networks.Net): ...\n")
    with monkeypatch.context() as patch:
        net.__class__ = type("Mine", (Net,), {"__module__": "__main__"})
        patch.setattr(sys.modules["__main__"], "Mine", type(net), raising=False)
        torch.save(net, "m.pt")
    assert run("m.pt", TRUST).refuses("'Mine'", "--model train.py:Mine")
    assert run("m.pt", TRUST, "--model", "train.py:Mine").summary["clean_correct"] == 12


class Touches:
    def __reduce__(self):
        return Path.touch, (Path("touched"),)


def test_only_trust_runs_code(net, run):
    torch.save({"model": net.state_dict(), "extra": Touches()}, "m.pt")
    assert run("m.pt", *MODEL).refuses(TRUST)
    describe_checkpoint(Path("m.pt"))
    assert not Path("touched").exists()
    assert run("m.pt", *MODEL, TRUST).code == 0
    assert Path("touched").exists()


@pytest.mark.parametrize("save", [lambda net: torch.save(net, "m.pt"), traced])
def test_a_trusted_file_that_is_cut_short_is_named(net, run, save):
    save(net)
    Path("m.pt").write_bytes(Path("m.pt").read_bytes()[:-100])
    assert run("m.pt", TRUST).refuses("m.pt", "cut short")


def test_each_input_form_that_fits_is_shown_with_its_accuracy(run):
    build = lambda: nn.Sequential(nn.Conv1d(2, 3, 8, bias=False), nn.Flatten())  # noqa: E731
    torch.save(problem(build, count=40, form=lambda z: torch.cat([z.abs(), z.angle()], 1)), "m.pt")
    ran = run("m.pt", TRUST)
    assert ran.refuses("on 40 samples", "--input mag-phase (100.0%)", "--input re-im (")
    assert (ran.stderr.count("100.0%"), ran.stderr.count("%")) == (1, 2)
    assert run("m.pt", TRUST, "--input", "magnitude").refuses("--input mag-phase (100.0%)")
    stored = dict(np.load("data.npz"))
    np.savez("data.npz", x=stored["x"], y=(stored["y"] + 1) % 3)
    assert run("m.pt", TRUST).refuses("mag-phase (0.0%)", "another order (--classes), mag-phase gets 100.0%")
    np.savez("data.npz", x=np.ones((4, 1, 5), np.complex64), y=[0, 1, 0, 1])
    assert run("m.pt", TRUST).refuses("m.pt", "data.npz", "No --input form", "(1, 5)")


def test_parts_on_the_last_axis(run):
    mean, std = torch.tensor([1, -2]), torch.tensor([2, 0.5])
    build = lambda: nn.Sequential(nn.Conv1d(8, 3, 2, bias=False), nn.Flatten())  # noqa: E731
    torch.save(problem(build, form=lambda z: (torch.view_as_real(z[:, 0]) - mean) / std), "m.pt")
    ran = run("m.pt", TRUST, "--input", "re-im-last", "--input-mean", "1,-2", "--input-std", "2,0.5")
    assert ran.summary["clean_correct"] == 12


def test_a_cast_that_drops_the_imaginary_input_is_refused(net, run):
    Path("cast.py").write_text("import networks\nnet = networks.Function(lambda x: x.float().flatten(1)[:, :3])\n")
    torch.save({}, "m.pt")
    assert run("m.pt", "--model", "cast.py:net").refuses("drops the imaginary part", "--input re-im (")


def test_a_live_module_is_left_as_found(net):
    samples = example(5)
    expected = net(samples)
    net.train().dropout.eval()
    before = {key: value.clone() for key, value in net.state_dict().items()}
    scores = fit_to_data(net, lambda most: (samples[:most], torch.zeros(5)[:most]), CallOptions(), "net")
    assert torch.equal(scores(samples.flatten(1)), expected)
    assert [layer.training for layer in net.modules()] == [True, True, True, True, False, True]
    assert all(parameter.requires_grad and parameter.grad is None for parameter in net.parameters())
    torch.testing.assert_close(net.state_dict(), before, rtol=0, atol=0)


def test_inspection(net):
    torch.save(training_run(net) | {"classes": ["a", "b", "c"]}, "m.pt")
    rows = dict(describe_checkpoint(Path("m.pt")))
    assert rows["Weights"] == "a state dict, under 'model_state_dict'"
    assert rows["Tensors"] == "9, with values: 91 float32, 16 complex64, 1 int64"
    assert (rows["Layers"], rows["Classes"]) == ("conv, norm, head", "a, b, c")
    assert "optimizer" in rows["Also holds"]


def test_data_is_no_checkpoint(net):
    data = {"x": example(3), "y": torch.zeros(3), "sample_weight": torch.ones(3)}
    torch.save({"train": data}, "a.pt")
    torch.save(example(3), "b.pt")
    save_file(data, "c.safetensors")
    save_file(net.state_dict(), "m.safetensors")
    names = "a.pt", "b.pt", "c.safetensors", "data.npz", ".", "absent.pt", "m.safetensors"
    assert [name for name in names if is_checkpoint(Path(name))] == ["m.safetensors"]


def test_our_own_safetensors_describe_themselves(tmp_path):
    stored = read_checkpoint(Path(__file__).with_name("stored") / "checkpoint-1-complex.pt")
    save_checkpoint(path := tmp_path / "own.safetensors", stored.description, stored.weights)
    model = load_model(ModelOptions(checkpoint=path))
    torch.testing.assert_close(model.network.state_dict(), stored.weights, rtol=0, atol=0)
    assert dict(describe_checkpoint(path))["Classes"] == ", ".join(model.class_names)
    assert model.class_names == stored.description.class_names
