# SPDX-License-Identifier: MIT

reading_dep = declare_dependency(
  link_with: static_library('reading', 'reading.c', 'scene.c',
    dependencies: [trace_makers_dep, cmocka_dep],
  ),
  include_directories: '.',
  dependencies: [trace_makers_dep, cmocka_dep],
)

wrap_allocators = []
foreach name : ['malloc', 'calloc', 'realloc', 'reallocarray', 'strdup', 'strndup']
  wrap_allocators += '-Wl,--wrap=' + name
endforeach
failing_dep = declare_dependency(sources: files('failing.c'), link_args: wrap_allocators)

# Each is test_NAME.c, with whatever else it needs.
unit_tests = {
  'compatibility': [],
  'damage': [],
  'late_entries': [],
  'memory': failing_dep,
  'output': declare_dependency(
    sources: files('../../cli/message.c', '../../cli/output.c'),
    include_directories: '../../cli',
  ),
  'parsing': [],
  'properties': [],
  'spans': [],
  'syscalls': [],
}

foreach name, needs : unit_tests
  program = executable('test_' + name, 'test_@0@.c'.format(name),
    dependencies: [reading_dep, needs],
  )
  test(name, program, protocol: 'tap', timeout: 120, env: {'CMOCKA_MESSAGE_OUTPUT': 'TAP'})
endforeach
