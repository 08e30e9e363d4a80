# SPDX-License-Identifier: MIT
cli_sources += files(
  'child.c',
  'config.c',
  'control.c',
  'folder.c',
  'ledger.c',
  'modprobe.c',
  'protocol.c',
  'requests.c',
  'retention.c',
  'run.c',
  'service.c',
  'snapshots.c',
  'summary.c',
)
if fs.exists('tracepoints.c')
  cli_sources += files('tracepoints.c')
endif
