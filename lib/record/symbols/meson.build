# SPDX-License-Identifier: MIT
lib_sources += files(
  'layout.c',
  'mappings.c',
  'perf_sideband.c',
  'symbols.c',
  'tracker.c',
)
