# SPDX-License-Identifier: MIT
lib_deps += [dependency('yajl', version: '>= 2.0'), dependency('zlib')]
lib_sources += files(
  'foreign.c',
  'json_file.c',
  'json_parser.c',
  'kutrace_codes.c',
  'numbering.c',
  'row_events.c',
  'row_points.c',
  'sorter.c',
  'unpack.c',
)
