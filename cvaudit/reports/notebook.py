"""An audit's tables for a notebook."""

from cvaudit.reports.audit import audit_digest
from cvaudit.reports.templating import fill
from cvaudit.results.metrics import Metrics
from cvaudit.results.summary import Summary


def html_fragment(summary: Summary) -> str:
    """What the terminal shows, for `_repr_html_`."""
    return fill("fragment.html", shown=list(audit_digest(Metrics(summary))))
