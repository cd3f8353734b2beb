"""Comparing two sets of wheels, or their stored summaries."""

from prodwheels.diff.changes import Change, Difference, compare
from prodwheels.diff.summary import Summary, load_summary, summarize

__all__ = ["Change", "Difference", "Summary", "compare", "load_summary", "summarize"]
