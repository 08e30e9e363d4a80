# SPDX-License-Identifier: MIT
cli_sources += files('canvas.c', 'describe.c', 'json.c', 'rows.c', 'screen.c', 'source.c')

# Without it, `kutap top` prints one screen after another.
curses_dep = dependency('ncursesw', required: get_option('ncurses'))
if curses_dep.found()
  cli_sources += files('terminal.c')
  cli_deps += [curses_dep, declare_dependency(compile_args: '-DHAVE_NCURSES')]
endif
