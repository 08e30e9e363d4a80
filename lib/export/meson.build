# SPDX-License-Identifier: MIT
lib_sources += files(
  'csv.c',
  'cut_waits.c',
  'export.c',
  'kutrace_blocks.c',
  'kutrace_events.c',
  'kutrace_ids.c',
  'kutrace_json.c',
  'kutrace_trace.c',
  'perfetto.c',
  'perfetto_tracks.c',
  'protobuf.c',
  'redact.c',
  'replay.c',
  'trim.c',
)
