# SPDX-License-Identifier: MIT
lib_sources += files(
  'abi.c',
  'date.c',
  'errno_names.c',
  'error.c',
  'input.c',
  'numbering.c',
  'sorter.c',
  'table.c',
  'text.c',
  'units.c',
  'util.c',
  'version.c',
)
