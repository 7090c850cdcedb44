import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from cvaudit.config.data import DataOptions
from cvaudit.config.model import ModelOptions
from cvaudit.config.study import StudyOptions
from cvaudit.config.training import Adversary, TrainingOptions
from cvaudit.data.discovery import open_dataset
from cvaudit.models.checkpoint import read_checkpoint
from cvaudit.models.loading import load_model
from cvaudit.threats import THREATS, Geometry
from cvaudit.training import batches
from cvaudit.training.adversary import attacked, steering
from cvaudit.training.augment import augmented
from cvaudit.training.fit import Trainer
from cvaudit.training.split import held_out

ROOT, STORED = Path(__file__).parents[1], Path(__file__).with_name("stored")


def tones(count=96, scale=1.0, seed=0):
    """Signals of 32 steps that turn one way or the other, from any phase."""
    generator, labels = np.random.default_rng(seed), np.arange(count) % 2
    turns = (2 * labels[:, None] - 1) * np.arange(32) + generator.uniform(0, 7, (count, 1))
    return (scale * (np.exp(1j * turns) + generator.normal(0, 0.2, (count, 32)))).astype(np.complex64), labels


@pytest.fixture
def train(cli):
    x, y = tones()
    np.savez("tones.npz", x=x, y=y, classes=["down", "up"])

    def run(*options, out="net.pt", kind="--complex"):
        return cli("train", "--data", "tones.npz", "--arch", "resnet6", kind, "--epochs", 3, "--out", out, *options)

    return run


def weights(path="net.pt"):
    return dict(read_checkpoint(Path(path)).weights)


def network(path="net.pt"):
    return load_model(ModelOptions(checkpoint=Path(path))).network


def killed_in_epoch(monkeypatch, fatal):
    """Returns the list that the numbers of the epochs that start are added to."""
    run_epoch, started = Trainer.run_epoch, []

    def run(self, number, on_progress):
        started.append(number)
        if started.count(fatal) == 1 and number == fatal:
            raise KeyboardInterrupt
        return run_epoch(self, number, on_progress)

    monkeypatch.setattr(Trainer, "run_epoch", run)
    return started


@pytest.mark.parametrize(
    ("kind", "out", "scale", "options"),
    [
        ("--real", "net.pt", 1e-5, []),
        ("--complex", "net.safetensors", 1e13, ["--norm", "whitening", "--activation", "cardioid"]),
        ("--complex", "net.pt", 1, ["--arch", "convnext-mini", "--augment", "phase"]),
    ],
)
def test_run_takes_the_checkpoint_alone_and_epsilon_is_in_the_datas_units(train, cli, kind, out, scale, options):
    for name, seed in (("tones", 0), ("test", 1)):
        x, y = tones(96 if name == "tones" else 8, scale, seed)
        np.savez(f"{name}.npz", x=x, y=y, classes=["down", "up"])
    assert train("--batch-size", 8, *options, kind=kind, out=out).code == 0
    ran = cli("run", out, "--data", "test.npz", "--attacks", "regular", "--eps", f"{scale / 100},{2 * scale}")
    assert (ran.code, ran.column("regular")) == (0, [8, 0])
    assert read_checkpoint(Path(out)).class_names == ["down", "up"]
    assert not list(Path().glob("*.resume"))


def test_a_killed_training_goes_on_to_the_same_weights(train, monkeypatch):
    options = "--adversarial", "phase:0.1", "--augment", "phase,flip,shift"
    seed = torch.get_rng_state()
    assert train(*options, out="whole.pt").code == 0
    assert torch.equal(torch.get_rng_state(), seed)
    started = killed_in_epoch(monkeypatch, 3)
    assert train(*options).code != 0
    assert not Path("net.pt").exists()
    assert train().refuses("net.pt.resume", "other data or options", "--overwrite")
    assert train(*options).code == 0
    assert started == [1, 2, 3, 3]
    torch.testing.assert_close(weights(), weights("whole.pt"), atol=0, rtol=0)


@pytest.mark.parametrize("name", ["net.pt", "net.pt.resume"])
def test_nothing_is_overwritten_unasked(train, name):
    Path(name).write_text("a year of training")
    assert train().refuses(name, "--overwrite")
    assert Path(name).read_text() == "a year of training"
    assert train("--overwrite", "--epochs", 1).code == 0


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--real"], ["one of --complex and --real"]),
        (["--arch", "resnet9"], ["'resnet9'", "Did you mean"]),
        (["--arch", "convnext-t", "--dims", "2"], ["--dims"]),
        (["--adversarial", "phase"], ["--adversarial", "phase:0.5"]),
        (["--adversarial", "regular:nan"], ["--adversarial"]),
        (["--adversarial", "global-phase:200"], ["180 degrees"]),
        (["--adversarial", "blur:1"], ["THREAT is one of"]),
        (["--class-weights", "1,2,3"], ["2 classes"]),
        (["--class-weights", "1,-2"], ["--class-weights"]),
        (["--epochs", "0"], ["--epochs"]),
        (["--out", "net.h5"], [".safetensors or .pt"]),
        (["--init", "missing.pt"], ["missing.pt", "--init"]),
        (["--init", "twin", "--match", "parameters"], ["--match"]),
        (["--init", "timm:resnet18"], ["images"]),
    ],
)
def test_bad_options_get_one_message(train, options, words):
    assert train(*options).refuses(*words)
    assert [path.name for path in Path().iterdir()] == ["tones.npz"]


@pytest.mark.parametrize(
    ("stored", "words"),
    [
        ((2, 16), "shaped (2, 16)"),
        ((8, 8), "shaped (1, 8, 8)"),
        ((8, 8, 2), "--channels-last"),
        ((2, 5, 5, 5), "do not suit a 2-D network"),
    ],
)
def test_signals_and_images_are_told_apart(train, stored, words):
    np.savez("tones.npz", x=np.resize(tones()[0], (12, *stored)), y=np.arange(12) % 2)
    ran = train("--epochs", 1)
    assert words in ran.stdout + ran.stderr


def test_the_best_epoch_after_the_warm_up_is_kept(train, monkeypatch):
    scores, states = iter([1.0, 0.5, 0.9, 0.6, 0.5, 0.5, 0.5]), []

    def accuracy(self, strength):
        states.append(self.network.head.weight.detach().clone())
        return next(scores)

    monkeypatch.setattr(Trainer, "_accuracy", accuracy)
    assert "Kept epoch 3 of 7" in train("--epochs", 7).stdout
    assert torch.equal(weights()["head.weight"], states[2])


def test_one_class_is_refused(train):
    np.savez("tones.npz", x=tones()[0], y=np.ones(96, int))
    assert train().refuses("at least two classes")


def test_the_command_line_overrides_a_config_whose_paths_are_its_own(train, cli):
    assert train(kind="--real", out="recipes/real.pt").code == 0
    recipe = "data: ../tones.npz\narch: resnet6\nreal: true\ninit: real.pt\nepochs: 1\nlearning_rate: 1e-12\n"
    Path("recipes/twin.yaml").write_text(recipe)
    assert cli("train", "--config", "recipes/twin.yaml", "--complex").code == 0
    twin, real = weights("resnet6-complex.safetensors"), weights("recipes/real.pt")
    torch.testing.assert_close(twin["blocks.0.first.conv.weight"], real["blocks.0.first.conv.weight"] + 0j)


@pytest.mark.parametrize(("given", "answer"), [("1,1000", 1), ("1000,1", 0)])
def test_class_weights_decide_where_the_data_cannot(train, given, answer):
    x, y = tones()
    np.savez("tones.npz", x=x[[0] * 96], y=y)
    assert train("--class-weights", given, "--validation", 0, "--augment", "none", "--batch-size", 16).code == 0
    assert network()(torch.from_numpy(x[:1, None])).softmax(1)[0, answer] > 0.7


def test_validation_takes_whole_groups_and_every_class(tmp_path):
    groups = np.random.default_rng(0).integers(40, size=400)
    np.savez(tmp_path / "data.npz", x=tones(400)[0], y=(groups < 4) * 1, groups=groups)
    with open_dataset(DataOptions(data=tmp_path / "data.npz")) as dataset:
        for seed in range(5):
            held = held_out(dataset, 0.2, seed)
            assert not set(groups[held]) & set(groups[~held])
            assert set(dataset.labels[held]) == set(dataset.labels[~held]) == {0, 1}
            assert 0.2 <= held.mean() < 0.3


def test_data_too_large_for_memory_is_still_seen_once_in_each_epoch(tmp_path, monkeypatch):
    np.savez(tmp_path / "data.npz", x=np.arange(96)[:, None] * np.full(4, 1j), y=np.arange(96) // 48)
    monkeypatch.setattr(batches, "_ELEMENTS_PER_CHUNK", 4 * 32)
    with open_dataset(DataOptions(data=tmp_path / "data.npz")) as dataset:
        epoch = list(batches.Batches(dataset, (1, 4), 16, torch.device("cpu")).shuffled(np.random.default_rng(0)))
    ids, labels = torch.cat([x[:, 0, 0].imag for x, _ in epoch]).long(), torch.cat([y for _, y in epoch])
    assert sorted(ids.tolist()) == list(range(96))
    assert torch.equal(labels, ids // 48)
    assert all(0 < y.sum() < 16 for _, y in epoch)


def test_phase_augmentation_turns_each_sample_as_a_whole():
    z = torch.ones(200, 2, 3, 3, dtype=torch.complex64)
    turned = augmented(z, ["phase"], np.random.default_rng(0))
    torch.testing.assert_close(turned, z * turned[:, :1, :1, :1].sgn())
    assert turned.mean().abs() < 0.2


@pytest.mark.parametrize("name", THREATS)
def test_the_adversary_raises_the_loss_within_its_threat(name):
    net, clean = network(STORED / "checkpoint-1-complex.pt"), torch.from_numpy(tones(32)[0]).view(16, 1, 8, 8)
    labels, threat = net(clean).argmax(1), THREATS[name].on(Geometry.of((1, 8, 8)))
    eps = 10 if hasattr(threat, "degrees") else 0.1
    before = {key: value.clone() for key, value in net.state_dict().items()}
    with steering(net.train()):
        points = attacked(net, clean, labels, Adversary(name, eps), steps=3, seed=0)
    torch.testing.assert_close(net.state_dict(), before)
    exact = [z.flatten(1).to(torch.complex128) for z in (clean, points)]
    assert threat.allows(*exact, torch.full((16, 1), eps).double(), torch.finfo(torch.float32), 0).all()
    losses = [torch.nn.functional.cross_entropy(net(z), labels, reduction="none") for z in (clean, points)]
    assert (losses[1] > losses[0]).sum() >= 12


def test_adversarial_training_gives_up_a_cue_that_the_threat_can_erase(train, cli):
    """A faint tone always tells the class, and a loud one does for three samples in four."""
    x, y = tones(128)
    loud = np.where(np.arange(128)[:, None] % 8 < 6, x, x.conj())
    np.savez("tones.npz", x=np.stack([loud, 0.15 * x], 1), y=y)
    left = []
    for out, options in (("plain.pt", []), ("hardened.pt", ["--adversarial", "regular:0.3"])):
        assert train("--epochs", 8, "--validation", 0, "--batch-size", 16, *options, out=out).code == 0
        left += cli("run", out, "--data", "tones.npz", "--attacks", "regular", "--eps", 0.3, "--limit", 32).column(
            "regular"
        )
    assert left[1] >= left[0] + 12


def test_no_tensor_is_made_on_the_default_device(train):
    with torch.device("meta"):
        assert train("--device", "cpu", "--epochs", 1, "--init", "twin", "--adversarial", "phase:0.1").code == 0


@pytest.mark.cuda
def test_training_on_cuda(train):
    ran = train("--device", "cuda", "--batch-size", 8, "--arch", "convnext-mini", "--adversarial", "phase:0.1")
    assert "validation accuracy 100.0%" in ran.stdout


@pytest.mark.parametrize(("command", "options"), [("train", TrainingOptions), ("study", StudyOptions)])
def test_every_option_is_shown_and_documented(cli, monkeypatch, command, options):
    monkeypatch.setenv("COLUMNS", "200")
    shown, manual = cli(command, "--help").stdout, "".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    for flag in (f"--{name.replace('_', '-')}" for name in options.model_fields):
        assert flag in shown
        assert f"`{flag}" in manual


@pytest.mark.parametrize(("name", "batch_size"), [("prostate", 64), ("s1slc", 200)])
def test_the_papers_recipes_suit_both_commands(name, batch_size):
    given = {"config": ROOT / f"configs/training/{name}.yaml", "data": "data"}
    for options in (
        TrainingOptions.load(given | {"arch": "resnet18", "complex": True}),
        StudyOptions.load(given | {"test_data": "test"}),
    ):
        assert (options.learning_rate, options.epochs, options.batch_size) == (1e-4, 50, batch_size)


@pytest.mark.parametrize("name", ["checkpoint-2-resnet.pt", "checkpoint-2-convnext.safetensors"])
def test_checkpoint_format_2(name):
    logits = network(STORED / name)(torch.polar(torch.arange(64.0) % 7, torch.arange(64.0)).view(2, 1, 32))
    expected = json.loads((STORED / "checkpoint-2-logits.json").read_text())[name]
    torch.testing.assert_close(logits, torch.tensor(expected), atol=1e-4, rtol=1e-4)
    assert read_checkpoint(STORED / name).class_names == ["down", "up"]


def test_resume_format_1(train):
    shutil.copy(STORED / "training-1/tones.npz", "tones.npz")
    shutil.copy(STORED / "training-1/net.pt.resume", "net.pt.resume")
    ran = train("--width", 0.25)
    assert (ran.code, ran.stderr[:7]) == (0, "epoch 3")


@pytest.mark.parametrize(
    ("change", "words"), [({"cvaudit_format": 99}, "newer cvaudit"), ({"architecture": {"name": 1}}, "damaged")]
)
def test_a_newer_or_damaged_checkpoint_is_refused(train, cli, change, words):
    torch.save(torch.load(STORED / "checkpoint-2-resnet.pt") | change, "net.pt")
    assert cli("run", "net.pt", "--data", "tones.npz").refuses(words)


def test_an_audit_with_other_preprocessing_is_told_so(cli):
    generator = np.random.default_rng(0)
    np.savez("d.npz", x=generator.normal(size=(8, 1, 32)).astype(np.complex64) + 1j, y=np.arange(8) % 2)
    cli("train", "--data", "d.npz", "--arch", "resnet6", "--real", "--epochs", 1, "--normalize", "rms", "--out", "n.pt")
    for options, differs in (((), True), (("--normalize", "rms"), False)):
        assert (
            "other_preprocessing" in cli("run", "n.pt", "--data", "d.npz", "--eps", 0, *options).diagnostics
        ) == differs
