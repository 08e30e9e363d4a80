# SPDX-License-Identifier: MIT
cli_sources += files(
  'child.c',
  'config.c',
  'control.c',
  'firing_log.c',
  'latency.c',
  'modprobe.c',
  'pipe.c',
  'protocol.c',
  'reports.c',
  'requests.c',
  'run.c',
  'series.c',
  'service.c',
  'snapshots.c',
  'summary.c',
)
