# SPDX-License-Identifier: MIT
cli_sources += files(
  'child.c',
  'modprobe.c',
  'run.c',
)
if fs.exists('tracepoints.c')
  cli_sources += files('tracepoints.c')
endif
