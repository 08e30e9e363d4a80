# SPDX-License-Identifier: MIT
"""Every scenario, by name."""

from . import counts, healthy, queues, stalls  # noqa: F401 (they declare the scenarios)
from .stage import SCENARIOS

__all__ = ["SCENARIOS"]
