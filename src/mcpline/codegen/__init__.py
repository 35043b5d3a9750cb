"""Generates a typed SDK from what a server lists, and checks any SDK against it."""

from .catalogue import Catalogue
from .generator import Generated, generate, method_source
from .report import DriftError, Finding, Report

__all__ = [
    "Catalogue",
    "DriftError",
    "Finding",
    "Generated",
    "Report",
    "generate",
    "method_source",
]
