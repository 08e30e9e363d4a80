# SPDX-License-Identifier: MIT
lib_sources += files(
  'batch.c',
  'calls.c',
  'cursor.c',
  'intervals.c',
  'pass.c',
  'selection.c',
  'spans.c',
  'syscalls.c',
  'wait_reason.c',
  'waits.c',
)
