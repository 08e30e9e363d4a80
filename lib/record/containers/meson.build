# SPDX-License-Identifier: MIT
lib_sources += files(
  'containers.c',
  'lookup.c',
  'processes.c',
  'runtime_files.c',
  'title.c',
)
