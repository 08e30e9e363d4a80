# SPDX-License-Identifier: MIT
viewer_source = custom_target('viewer.c',
  input: ['page.html', 'page.css', 'main.js'],
  output: 'viewer.c',
  depfile: 'viewer.d',
  command: [find_program('python3'), files('embed.py'), '@INPUT@', '@OUTPUT@', '@DEPFILE@'],
)
