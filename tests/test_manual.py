"""The commands that the README and docs/ show work, on small stand-ins for the user's files."""

import re
import shlex
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from test_prostate import COLUMNS, save_t2
from torch import nn

from cvaudit.cli.app import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
CLASSES = ["tank", "truck"]
BRIEF = "--eps", "1,2", "--effort", "quick"
# Added to a command, unless it has the option itself, to keep it short.
SHORTER = {
    "run": [BRIEF[:2], BRIEF[2:]],
    "train": [("--epochs", "1")],
    "study": [
        BRIEF[:2],
        BRIEF[2:],
        ("--epochs", "1"),
        ("--seeds", "1"),
        ("--arch", "resnet6"),
        ("--limit", "3"),
    ],
}
NETS = """
from torch import complex64, nn

class Real(nn.Linear):
    def __init__(self):
        super().__init__(128, 2)

    def forward(self, x):
        return super().forward(x.flatten(1))

class Complex(nn.Linear):
    def __init__(self):
        super().__init__(64, 2, dtype=complex64)

    def forward(self, z):
        return super().forward(z.flatten(1)).abs()

MyNet = Complex
"""


def commands(page):
    """Without a synopsis, whose optional parts are in brackets."""
    blocks = "".join(re.findall(r"```sh\n(.*?)```", page.read_text("utf-8"), re.DOTALL)).replace("\\\n", "")
    lines = (line for line in blocks.splitlines() if line.startswith("cvaudit ") and "[" not in line)
    return [shlex.split(line, comments=True)[1:] for line in lines]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, generator = tmp_path_factory.mktemp("manual"), np.random.default_rng(0)
    labels = np.arange(12) % 2
    samples = (
        generator.normal(size=(12, 1, 96, 96, 2)).view(complex)[..., 0] + 2j ** labels[:, None, None, None]
    ).astype("c8")
    for part, name in enumerate(("train.h5", "test.h5", "data.h5", "sar_train.h5", "sar_test.h5")):
        with h5py.File(folder / name, "w") as file:
            file["x"], file["y"] = samples[..., part : part + 8, :8], labels
    np.save(folder / "x.npy", samples[..., :8, :8])
    (folder / "labels.csv").write_text("\n".join(["label", *map(str, labels)]))
    for number, (sample, label) in enumerate(zip(samples, labels, strict=True)):
        (folder / "chips" / CLASSES[label]).mkdir(parents=True, exist_ok=True)
        np.save(folder / "chips" / CLASSES[label] / f"{number}.npy", sample)
    (folder / "fastmri").mkdir()
    save_t2(folder / "fastmri/file_prostate_AXT2_001.h5")
    rows = [f"{number},1,{number},{2 * number},file_prostate_AXT2_001.h5,test,a" for number in (1, 2)]
    (folder / "t2_slice_level_labels.csv").write_text("\n".join([COLUMNS, *rows]))
    (folder / "policy.yaml").write_text("rules: [{attack: phase, eps: 2, metric: accuracy, min: 0}]")
    (folder / "nets.py").write_text(NETS)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        for name, layer in (("real", nn.Linear(128, 2)), ("weights", nn.Linear(64, 2, dtype=torch.complex64))):
            save_file(layer.state_dict(), folder / f"{name}.safetensors")
    for name, kind in (("model", "--complex"), ("real", "--real")):
        with pytest.raises(SystemExit, match="0"):
            main(
                [
                    "train",
                    "--data",
                    str(folder / "train.h5"),
                    "--arch",
                    "resnet6",
                    kind,
                    "--epochs",
                    "1",
                    "--out",
                    str(folder / f"{name}.pt"),
                ]
            )
    return folder


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda page: page.name)
def test_the_commands_work(cli, files, page):
    for path in [*files.iterdir(), ROOT / "configs"]:
        Path(path.name).symlink_to(path)
    if page.name == "compare.md":
        for name, checkpoint in (("old", "real.pt"), ("new", "model.pt")):
            cli("run", checkpoint, "--data", "test.h5", *BRIEF, "--out", name)
    for command in commands(page):
        if command[0] == "convert":  # the page shows it twice
            Path("prostate.h5").unlink(missing_ok=True)
        for name, stand_ins in (
            ("rvnn.pt", ("real.pt", "real.safetensors")),
            ("cvnn.pt", ("model.pt", "weights.safetensors")),
        ):
            command = [
                stand_ins["--model" in command] if (word, command[0]) == (name, "compare") else word for word in command
            ]
        shorter = SHORTER.get("run" if "--data" in command and command[0] == "compare" else command[0], [])
        ran = cli(*command, *(word for option in shorter if option[0] not in command for word in option))
        assert ran.code == 0, (command, ran.stdout, ran.stderr)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], name
