"""Holding samples out for validation."""

import numpy as np
from numpy.typing import NDArray

from cvaudit.data.dataset import Dataset


def held_out(dataset: Dataset, share: float, seed: int) -> NDArray[np.bool_]:
    """About this share of each class, in whole groups, since samples of one patient or scene give each other away.

    No class loses more than half of its samples. With very few groups that may leave one class or none to hold out,
    and then nothing is: one class would favour a network that always names it.
    """
    groups = np.arange(len(dataset)) if dataset.groups is None else dataset.groups
    by_group = np.argsort(groups, kind="stable")
    members = np.split(by_group, np.flatnonzero(np.diff(groups[by_group])) + 1)
    totals = np.bincount(dataset.labels)
    wanted, taken, chosen = share * totals, np.zeros_like(totals), np.zeros(len(dataset), bool)
    for group in np.random.default_rng(seed).permutation(len(members)):
        if (taken >= wanted).all():
            break
        counts = np.bincount(dataset.labels[members[group]], minlength=len(totals))
        if (taken < wanted)[counts > 0].any() and (2 * (taken + counts) <= totals).all():
            taken += counts
            chosen[members[group]] = True
    return chosen & (np.count_nonzero(taken) > 1)
