# SPDX-License-Identifier: MIT

# In the order of the help. Each is NAME.c, which defines NAME_command.
# A command's other files are in a folder of its name.
commands = [
  'record',
  'top',
  'info',
  'events',
  'spans',
  'requests',
  'stats',
  'explain',
  'diff',
  'render',
  'flame',
  'report',
  'trim',
  'symbolize',
  'export',
  'replay',
  'mark',
  'status',
  'snapshot',
  'doctor',
]

cli_sources = present_sources + base_file_sources + files(
  'arguments.c',
  'diff/print_json.c',
  'diff/print_text.c',
  'doctor/host.c',
  'doctor/installation.c',
  'doctor/loading.c',
  'doctor/overhead.c',
  'doctor/timer.c',
  'doctor/trial.c',
  'drawing.c',
  'help.c',
  'input.c',
  'listing.c',
  'main.c',
  'message.c',
  'output.c',
  'ports.c',
  'progress.c',
  'report_file.c',
  'selectors.c',
  'stats/tables.c',
  'status/ask.c',
  'status/containers.c',
  'system.c',
  'text.c',
  'unmatched.c',
)
cli_deps = [kutap_dep, math_dep, dependency('threads'), cc.find_library('dl', required: false)]
cli_includes = [render_includes, include_directories('../lib')]

subdir('export')
subdir('record')
subdir('top')

command_list = ''
foreach name : commands
  cli_sources += files(name + '.c')
  command_list += ' COMMAND(@0@)'.format(name)
endforeach

# The dynamic linker searches only /usr without being told.
library_path = get_option('prefix') / get_option('libdir')
kutap_exe = executable('kutap', cli_sources,
  c_args: '-DCOMMANDS=' + command_list,
  include_directories: cli_includes,
  dependencies: cli_deps,
  # ASan makes the dlopen() call itself, and only the older kind of path is inherited by it.
  link_args: get_option('b_sanitize') == 'none' ? [] : ['-Wl,--disable-new-dtags'],
  build_rpath: '$ORIGIN/../render',
  install_rpath: get_option('prefix') == '/usr' ? '' : library_path,
  install: true,
)
