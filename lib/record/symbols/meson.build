# SPDX-License-Identifier: MIT
lib_sources += files(
  'mappings.c',
  'perf_sideband.c',
  'symbols.c',
)
