"""Figures, and the pages that hold them."""

from credibly.report.analysis import write_analysis
from credibly.report.comparison import write_comparison
from credibly.report.corner import corner_plot
from credibly.report.evaluation import write_report
from credibly.report.folder import check_folder
from credibly.report.ka_functions import plot_ka_functions
from credibly.report.summary import Summary

__all__ = [
    "Summary",
    "check_folder",
    "corner_plot",
    "plot_ka_functions",
    "write_analysis",
    "write_comparison",
    "write_report",
]
