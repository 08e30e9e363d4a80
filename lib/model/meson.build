# SPDX-License-Identifier: MIT
lib_sources += files(
  'batch.c',
  'cursor.c',
  'intervals.c',
  'selection.c',
  'spans.c',
  'wait_reason.c',
  'waits.c',
)
