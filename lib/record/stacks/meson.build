# SPDX-License-Identifier: MIT
lib_sources += files(
  'locations.c',
  'sleepers.c',
  'snapshot_stacks.c',
  'spaces.c',
  'stack_stream.c',
  'stacks.c',
  'unwinder.c',
)
