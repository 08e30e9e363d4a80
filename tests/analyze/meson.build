# SPDX-License-Identifier: MIT
foreach name, needs : {
  'analysis_memory': failing_dep,
  'analysis_properties': [],
  'causes': [],
  'requests': [],
}
  program = executable('test_' + name, 'test_@0@.c'.format(name),
    dependencies: [reading_dep, needs],
  )
  test(name, program, protocol: 'tap', timeout: 120, env: {'CMOCKA_MESSAGE_OUTPUT': 'TAP'})
endforeach
