# SPDX-License-Identifier: MIT
lib_sources += files('losses.c')
