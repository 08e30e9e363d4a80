# SPDX-License-Identifier: MIT
lib_sources += files(
  'abi.c',
  'error.c',
  'table.c',
  'text.c',
  'units.c',
  'util.c',
  'version.c',
)
