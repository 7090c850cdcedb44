"""Summaries with outcomes of a test's choosing."""

from pathlib import Path

import numpy as np

from cvaudit.choices import attacks_named
from cvaudit.results.agreement import open_audit
from cvaudit.results.gallery import Exhibit, write_gallery
from cvaudit.results.gate import Gate
from cvaudit.results.summary import DataRecord, ModelRecord, PerSample, Row, Summary, write_summary

HOSTILE_NAMES = [
    '<script>alert("x")</script> & <img src=x>',
    "a|b *c* _d_ `e` ~~f~~ [g](h) \\ &amp;",
    "=1+1",
    "腫瘍" * 30,
    "[bold]\x1b[2J\0\n# ]]>",
]


def summary_of(rows, labels=None, *, names=None, sha="d" * 64, groups=None, score=None, worst=None, **settings):
    """`rows` maps (attack, eps) to a letter for each sample. Samples are of class 0 unless `labels` is given."""
    first = np.frombuffer(next(iter(rows.values())).encode(), np.uint8)
    labels = np.zeros(len(first), int) if labels is None else np.asarray(labels, int)
    classes = max(2, int(labels.max()) + 1)
    results = []
    for (name, eps), letters in rows.items():
        (attack,) = attacks_named(name)
        counts = {"robust": letters.count("r"), "inconclusive": letters.count("?")}
        results.append(Row(attack=name, threat=attack.threat, eps=eps, unit=attack.unit, eps_db=None, **counts))
    return Summary(
        status="inconclusive" if any(row.inconclusive for row in results) else "ok",
        samples=len(first),
        clean_correct=int((first != ord("w")).sum()),
        results=results,
        diagnostics=[],
        steering=None,
        gradients=0,
        forward_passes=0,
        seconds=1,
        audit_id=f"{results[0].robust:016}",
        settings={"checkpoint": "model.pt", "data": "data.h5", "effort": "standard", **settings},
        versions={"cvaudit": "0.1.0"},
        device="cpu",
        model=ModelRecord(
            checkpoint_sha256="c" * 64, source_sha256=None, output="logits", classes=classes, branch_cuts=[]
        ),
        data=DataRecord(sha256=sha, data_key="x", labels_key="y", sample_shape=(16,), rms=1, class_names=names),
        per_sample=PerSample(
            id=list(range(len(first))),
            label=labels.tolist(),
            prediction=((labels + (first == ord("w"))) % classes).tolist(),
            outcomes=list(rows.values()),
            group=None if groups is None else np.asarray(groups).tolist(),
            score=score,
            worst_scores=worst,
        ),
    )


def save(folder, rows, labels=None, **options):
    path = Path(folder) / "summary.json"
    write_summary(summary_of(rows, labels, **{"checkpoint": f"{folder}.pt", **options}), path)
    return path


def save_full(folder, shape=(1, 16, 12)):
    """With all that a report can show: both units, a weak attack, groups, a gate, a gallery and awkward names."""
    generator = np.random.default_rng(0)
    labels, levels = np.arange(60) % 6 % 5, generator.integers(5, size=60)
    rows = curve("regular", levels // 2) | curve("phase", levels) | curve("phase:noise", levels + 1)
    options = {"checkpoint": "[bold]<script>_a_" * 6, "gallery": True, "groups": np.arange(60) // 3}
    path = save(folder, rows | curve("global-phase", levels, (5, 20, 180)), labels, names=HOSTILE_NAMES, **options)
    Path("policy.yaml").write_text("rules: [{attack: phase, eps: 1, class: 4, min: 1}]")
    audit = open_audit(path)
    write_summary(audit.summary.model_copy(update={"gate": Gate.open(Path("policy.yaml"), None).judge(audit)}), path)

    clean = (generator.normal(size=shape) + 1j * generator.normal(size=shape)).astype(np.complex64)
    turned = (clean * np.exp(1j * generator.normal(size=shape))).astype(np.complex64)
    exhibits = [Exhibit(0, 0, 4, "phase", 1, clean, turned), Exhibit(3, 3, 3, "global-phase", 180, clean, -clean)]
    write_gallery(path.parent, audit.summary.audit_id, exhibits)
    return path


def letters(survived):
    return np.where(survived, ord("r"), ord("b")).astype(np.uint8).tobytes().decode()


def curve(attack, levels, grid=(0.5, 1, 2, 5)):
    """Each sample survives as many epsilons of the grid as its level says."""
    return {(attack, eps): letters(np.asarray(levels) > step) for step, eps in enumerate(grid)}
