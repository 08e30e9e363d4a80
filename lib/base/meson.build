# SPDX-License-Identifier: MIT
lib_sources += files(
  'abi.c',
  'address.c',
  'count.c',
  'date.c',
  'errno_names.c',
  'error.c',
  'files.c',
  'input.c',
  'json_reader.c',
  'numbering.c',
  'sorter.c',
  'table.c',
  'text.c',
  'units.c',
  'util.c',
  'version.c',
  'worker.c',
)
lib_deps += dependency('json-c', version: '>= 0.13')

# libkutap exports none of lib/base, so the command and libkutap-render compile in their own copy.
base_output_sources = files('address.c', 'count.c', 'json.c', 'shell.c')
base_file_sources = files('error.c', 'files.c', 'util.c')
