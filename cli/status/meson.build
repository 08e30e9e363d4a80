# SPDX-License-Identifier: MIT
cli_sources += files('ask.c')
