# SPDX-License-Identifier: MIT
lib_sources += files(
  'csv/csv.c',
  'export.c',
  'foreign.c',
  'kutrace/ids.c',
  'kutrace/json_export.c',
  'kutrace/json_import.c',
  'kutrace/json_parser.c',
  'kutrace/trace_blocks.c',
  'kutrace/trace_events.c',
  'kutrace/trace_export.c',
  'open.c',
  'perfetto/perfetto.c',
  'perfetto/protobuf.c',
  'perfetto/tracks.c',
  'trim/cut_waits.c',
  'trim/edge_writer.c',
  'trim/redact.c',
  'trim/trim.c',
  'unpack.c',
  'window.c',
)
lib_deps += [dependency('yajl', version: '>= 2.0'), dependency('zlib')]
