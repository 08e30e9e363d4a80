# SPDX-License-Identifier: MIT
cli_sources += files('stalls.c')
