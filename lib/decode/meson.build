# SPDX-License-Identifier: MIT
lib_sources += files(
  'chunks.c',
  'decoder.c',
  'enum_names.c',
  'kutap_feed.c',
  'kutap_file.c',
  'kutrace_codes.c',
  'kutrace_entries.c',
  'kutrace_file.c',
  'merge.c',
  'names.c',
  'native_entries.c',
  'resource_slots.c',
  'threads.c',
  'trace.c',
  'tracepoints.c',
  'wall_clock.c',
)
