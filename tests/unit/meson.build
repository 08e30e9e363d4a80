# SPDX-License-Identifier: MIT

reading_dep = declare_dependency(
  link_with: static_library('reading', 'reading.c', 'scene.c',
    dependencies: [trace_makers_dep, cmocka_dep],
  ),
  include_directories: '.',
  dependencies: [trace_makers_dep, cmocka_dep],
)

# Each is test_NAME.c, with any further sources that it needs.
unit_tests = {
  'compatibility': [],
  'damage': [],
  'output': files('../../cli/message.c', '../../cli/output.c'),
  'parsing': [],
  'properties': [],
  'spans': [],
  'syscalls': [],
}

foreach name, sources : unit_tests
  program = executable('test_' + name, 'test_@0@.c'.format(name), sources,
    include_directories: '../../cli',
    dependencies: reading_dep,
  )
  test(name, program, protocol: 'tap', env: {'CMOCKA_MESSAGE_OUTPUT': 'TAP'})
endforeach
