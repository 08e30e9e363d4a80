# SPDX-License-Identifier: MIT
lib_sources += files(
  'builder.c',
  'cgroup_path.c',
  'codec.c',
  'compressors.c',
  'edges.c',
  'encoder.c',
  'event_table.c',
  'file.c',
  'resource_record.c',
  'stack_writer.c',
  'stacks.c',
  'thread_states.c',
  'tracepoint_format.c',
  'writer.c',
)
