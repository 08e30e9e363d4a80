# SPDX-License-Identifier: MIT
cli_sources += files('columns.c', 'tables.c')
