# SPDX-License-Identifier: MIT
cli_sources += files(
  'child.c',
  'config.c',
  'control.c',
  'folder.c',
  'ledger.c',
  'modprobe.c',
  'pipe.c',
  'protocol.c',
  'requests.c',
  'retention.c',
  'run.c',
  'service.c',
  'snapshots.c',
  'summary.c',
  'tracepoints.c',
  'worker.c',
)
