# SPDX-License-Identifier: MIT
lib_sources += files(
  'elf_file.c',
  'mappings.c',
  'perf_sideband.c',
  'symbols.c',
)
lib_deps += dependency('libelf')
