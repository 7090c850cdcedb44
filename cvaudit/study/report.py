"""A study's `report.md`, with its figures."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from cvaudit.choices import THREAT_NAMES
from cvaudit.files import replacing
from cvaudit.reports.figure import write_figure
from cvaudit.results.summary import Summary
from cvaudit.study.claims import CLAIMS, Claim
from cvaudit.study.curves import Curves, Floats
from cvaudit.study.figures import COLUMNS, FIGURES
from cvaudit.study.record import Member

REPORT_NAME = "report.md"
OUTPUTS = (REPORT_NAME, *FIGURES)


def write_report(folder: Path, training_eps: float, summaries: Mapping[Member, Summary]) -> None:
    """Every network must have the same seeds."""
    curves = Curves(summaries)
    for name, (_, panels_of) in FIGURES.items():
        write_figure(folder / name, list(panels_of(curves)), len(COLUMNS))
    blocks = [
        *_outline(curves, training_eps, summaries),
        *_findings(summaries),
        *(block for claim in CLAIMS for block in _judged(claim, curves)),
        "## Figures",
        "Lines are means over the seeds. Bands reach from the lowest seed to the highest.",
        *(f"### {caption}\n\n![{caption}]({name})" for name, (caption, _) in FIGURES.items()),
    ]
    with replacing(folder / REPORT_NAME) as scratch:
        scratch.write_text("\n\n".join(blocks) + "\n", encoding="utf-8")


def _outline(curves: Curves, training_eps: float, summaries: Mapping[Member, Summary]) -> Iterator[str]:
    metric, seeds = curves.metric.replace("_", " "), len({member.seed for member in summaries})
    yield "# Study"
    yield (
        f"Seeds: {seeds}. Test samples: {next(iter(summaries.values())).samples:,}. Epsilon of adversarial training: "
        f"{training_eps:g}. Epsilons of the attacks: {', '.join(f'{eps:g}' for eps in curves.eps)}."
    )
    yield (
        f"A **score** is the share of the clean {metric} that an attack leaves, in per cent, averaged over those "
        "epsilons. Each cell gives the mean over the seeds, and the lowest and the highest. A claim **held** or "
        "**failed** only if it did so with every seed; that is no test of significance. Scores are upper bounds, and a "
        "network that always gives one answer scores 100, so read them beside the clean figure."
    )
    rows = []
    for network in curves.networks:
        columns = curves.clean(network), *(curves.score(network, threat) for threat in THREAT_NAMES)
        rows.append([*network, *map(_spread, columns)])
    yield _table(
        ["Network", "Kind", "Training", f"Clean {metric}", *(f"Score: {t} search" for t in THREAT_NAMES)], rows
    )


def _findings(summaries: Mapping[Member, Summary]) -> Iterator[str]:
    found = [[str(member), note.code] for member, summary in summaries.items() for note in summary.diagnostics]
    if found:
        yield "## What the audits noticed"
        yield "A sample that an audit could not judge counts as broken."
        yield _table(["Network", "Diagnostic"], found)


def _judged(claim: Claim, curves: Curves) -> Iterator[str]:
    rows = []
    for network in filter(claim.concerns, curves.networks):
        both = [claim.difference(partial(curves.score, methods=methods), network) for methods in (claim.methods, ())]
        rows.append([*network, *(f"**{claim.verdict(each)}**: {_spread(each, '+')}" for each in both)])
    if rows:
        yield f"## {claim.text}"
        yield claim.measure
        yield _table(["Network", "Kind", "Training", "The paper's attacks", "Our search"], rows)


def _spread(values: Floats, sign: str = "") -> str:
    mean, low, high = (f"{100 * value:{sign}z.1f}" for value in (values.mean(), values.min(), values.max()))
    return f"{mean} ({low} to {high})" if len(values) > 1 else mean


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows))
