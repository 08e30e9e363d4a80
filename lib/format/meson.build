# SPDX-License-Identifier: MIT
lib_sources += files(
  'builder.c',
  'codec.c',
  'encoder.c',
  'file.c',
  'thread_states.c',
  'writer.c',
)
