"""Figures against their definitions, and intervals against simulated truth."""

from math import inf

import numpy as np
import pytest
from scipy.special import ndtr, ndtri
from scipy.stats import binomtest, mannwhitneyu
from summaries import curve, summary_of

from cvaudit.config.policy import Metric
from cvaudit.results.intervals import intervals, paired_intervals
from cvaudit.results.metrics import CLEAN, Metrics


def metrics_of(*arguments, **options):
    return Metrics(summary_of(*arguments, **options))


def test_each_figure_of_a_small_audit():
    metrics = metrics_of({("phase", 1): "rrrb?wrbww"}, [0] * 6 + [2] * 4)
    expected = {
        Metric.ACCURACY: (7 / 10, 4 / 10),
        Metric.BALANCED_ACCURACY: ((5 / 6 + 2 / 4) / 2, (3 / 6 + 1 / 4) / 2),
        Metric.NORMALISED_ACCURACY: (1, 4 / 7),
        Metric.NORMALISED_BALANCED_ACCURACY: (1, (3 / 6 + 1 / 4) / (5 / 6 + 2 / 4)),
        Metric.RECALL: (2 / 4, 1 / 4),
    }
    for metric, values in expected.items():
        assert [estimate.value for estimate in metrics.estimates(metric, [CLEAN, 0], 2)] == pytest.approx(values)


@pytest.mark.parametrize(("negatives", "headline"), [(50, "accuracy"), (95, "balanced_accuracy")])
def test_uneven_classes_get_balanced_figures(negatives, headline):
    assert metrics_of({("phase", 1): "r" * 100}, np.arange(100) >= negatives).headline == headline


@pytest.mark.parametrize(("robust", "samples"), [(0, 1), (1, 1), (0, 40), (13, 40), (40, 40), (9999, 10000)])
def test_independent_samples_get_the_exact_binomial_interval(robust, samples):
    metrics = metrics_of({("phase", 1): "r" * robust + "b" * (samples - robust)})
    exact = binomtest(robust, samples).proportion_ci()
    assert metrics.estimates(Metric.ACCURACY, [0])[0] == pytest.approx((robust / samples, *exact), abs=1e-7)


def test_copies_within_a_group_add_no_certainty():
    once = metrics_of({("phase", 1): "rrrrrrrrrbbb"}).estimates(Metric.ACCURACY, [0])
    copied = metrics_of({("phase", 1): "rrrrrrrrrbbb" * 300}, groups=np.tile(np.arange(12), 300))
    assert copied.estimates(Metric.ACCURACY, [0])[0] == pytest.approx(once[0])


@pytest.mark.parametrize(
    ("levels", "median"),
    [([0] * 99, (0.5, 0, 0.5)), ([1, 2, 3] * 99, (2, 1, 2)), ([1, 3] * 9, (1, 0.5, 5)), ([4] * 99, (inf, 5, inf))],
)
def test_the_median_break(levels, median):
    assert metrics_of(curve("phase", levels)).median_break("phase") == median


def test_auroc_is_the_rank_statistic_and_an_untrusted_score_is_the_worst():
    generator = np.random.default_rng(0)
    labels = np.arange(60) % 3 // 2
    clean = (generator.normal(size=60) + 2 * labels).round(1)
    worst = clean + 0.5 - labels
    rows = {("phase", 1): "r" * 60, ("phase", 2): "r" * 60}
    metrics = metrics_of(rows, labels, score=clean.tolist(), worst=[worst.tolist(), [None, *worst[1:]]])
    for row, scores in ((CLEAN, clean), (0, worst), (1, np.r_[inf, worst[1:]])):
        expected = mannwhitneyu(scores[labels == 1], scores[labels == 0]).statistic / (20 * 40)
        assert metrics.estimates(Metric.AUROC, [row])[0].value == pytest.approx(expected)
    assert [metrics.unjudged(Metric.AUROC, row) for row in (0, 1)] == [0, 1]


def simulate(generator, groups, size, positive_groups, share):
    """Two equally good models. Half of a sample's luck is its group's, and each group has one class."""
    group = np.repeat(np.arange(groups), np.ceil(size * generator.uniform(0.5, 1, groups)).astype(int))
    labels = (group < positive_groups).astype(int)

    def luck():
        return (generator.normal(size=groups)[group] + generator.normal(size=len(group))) / np.sqrt(2)

    common = luck()
    for _ in range(2):
        room = ndtri(share) + (common + luck()) / np.sqrt(2)
        outcomes = "".join(np.where(room > 0, "r", np.where(room > ndtri(share) - ndtri(0.95), "b", "w")))
        scores = (room * (2 * labels - 1)).tolist()
        yield metrics_of(
            {("phase", 1): outcomes}, labels, groups=group if size > 1 else None, score=scores, worst=[scores]
        )


@pytest.mark.parametrize("trials", [250, pytest.param(4000, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("groups", "size", "positive_groups", "share", "widest"),
    [(200, 1, 60, 0.8, 0.13), (12, 30, 4, 0.6, 0.45), (46, 10, 5, 0.7, 0.22)],
    ids=["independent", "12 recordings", "5 positive patients of 46"],
)
def test_intervals_cover_the_truth(trials, groups, size, positive_groups, share, widest):
    truths = dict.fromkeys(Metric, share) | {Metric.AUROC: ndtr(np.sqrt(2) * ndtri(share))}
    truths |= dict.fromkeys([Metric.NORMALISED_ACCURACY, Metric.NORMALISED_BALANCED_ACCURACY], share / 0.95)
    generator, single, paired = np.random.default_rng(1), [], []
    for _ in range(trials):
        one, other = simulate(generator, groups, size, positive_groups, share)
        single.append([np.subtract(one.estimates(metric, [0], 1)[0], truths[metric]) for metric in Metric])
        paired.append(
            [paired_intervals(one.read(metric, [0], 1), other.read(metric, [0], 1), 1)[0] for metric in Metric]
        )
    for errors in map(np.array, (single, paired)):
        coverage = ((errors[..., 1] <= 0) & (errors[..., 2] >= 0)).mean(0)
        print(f"Coverage from {coverage.min():.1%} to {coverage.max():.1%}")
        assert (coverage > 0.95 - 0.01 - 2 * np.sqrt(0.95 * 0.05 / trials)).all(), coverage
    assert np.ptp(np.array(single)[:, 0], axis=1).mean() < widest  # covering everything would be easy


@pytest.mark.parametrize("groups", [None, np.arange(300) // 40])
def test_counting_like_samples_once_changes_no_interval(groups):
    generator = np.random.default_rng(0)
    levels = {("phase", eps): "".join(generator.choice(list("rrrrrrrrrrrrb"), 280)) + "w" * 20 for eps in range(1, 71)}
    metrics = Metrics(summary_of(levels, labels=generator.choice(3, 300, p=[0.7, 0.2, 0.1]), groups=groups))
    rows = range(-1, 70)
    for metric in set(Metric) - {Metric.AUROC}:
        assert np.allclose(metrics.estimates(metric, rows, 1), intervals(metrics.read(metric, rows, 1)))
