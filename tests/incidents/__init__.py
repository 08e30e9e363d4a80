# SPDX-License-Identifier: MIT
"""Incidents staged on real, unmodified servers. docs/testing.md describes them."""
