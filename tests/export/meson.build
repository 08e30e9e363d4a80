# SPDX-License-Identifier: MIT

copies_dep = declare_dependency(
  link_with: static_library('copies', 'copies.c', dependencies: reading_dep),
  dependencies: reading_dep,
)

export_tests = {
  'failures': failing_dep,
  'intervals': [],
  'resource_slots': [],
  'round_trips': [],
  'sorter': [],
}

foreach name, needs : export_tests
  program = executable('test_' + name, 'test_@0@.c'.format(name), dependencies: [copies_dep, needs])
  test('export_' + name, program, protocol: 'tap', timeout: 120,
    env: {'CMOCKA_MESSAGE_OUTPUT': 'TAP'},
  )
endforeach
