# SPDX-License-Identifier: MIT
cli_sources += files(
  'child.c',
  'modprobe.c',
  'run.c',
)
