# SPDX-License-Identifier: MIT
"""Development tools. Nothing here is installed."""
