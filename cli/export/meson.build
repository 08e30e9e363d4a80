# SPDX-License-Identifier: MIT
sqlite_dep = dependency('sqlite3', version: '>= 3.24', required: get_option('sqlite'))
if sqlite_dep.found()
  cli_sources += files('sqlite.c')
  cli_deps += [sqlite_dep, declare_dependency(compile_args: '-DHAVE_SQLITE')]
endif
