# SPDX-License-Identifier: MIT
lib_sources += files('query.c')
