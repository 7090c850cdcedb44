"""Summaries with outcomes of a test's choosing."""

from pathlib import Path

import numpy as np

from cvaudit.choices import attacks_named
from cvaudit.results.summary import DataRecord, ModelRecord, PerSample, Row, Summary, write_summary


def summary_of(rows, labels=None, *, names=None, sha="d" * 64, groups=None, score=None, worst=None, **settings):
    """`rows` maps (attack, eps) to a letter for each sample. Samples are of class 0 unless `labels` is given."""
    first = np.frombuffer(next(iter(rows.values())).encode(), np.uint8)
    labels = np.zeros(len(first), int) if labels is None else np.asarray(labels)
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


def letters(survived):
    return np.where(survived, ord("r"), ord("b")).astype(np.uint8).tobytes().decode()


def curve(attack, levels, grid=(0.5, 1, 2, 5)):
    """Each sample survives as many epsilons of the grid as its level says."""
    return {(attack, eps): letters(np.asarray(levels) > step) for step, eps in enumerate(grid)}
