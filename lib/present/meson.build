# SPDX-License-Identifier: MIT

# Not part of libkutap: the command and libkutap-render each compile these in.
present_sources = base_output_sources + files(
  'container.c',
  'diff.c',
  'request.c',
  'row.c',
  'stack.c',
  'stall.c',
  'times.c',
  'waterfall.c',
  'words.c',
)
