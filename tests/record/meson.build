# SPDX-License-Identifier: MIT

# The module's ring writer, compiled here against a few stand-ins for the kernel's headers.
ring_writer_dep = declare_dependency(
  sources: files('../../module/ring.c'),
  include_directories: 'kernel',
  compile_args: '-fno-strict-aliasing',
)

series_dep = declare_dependency(
  sources: files('../../cli/record/series.c', '../../cli/message.c', '../../cli/progress.c'),
  dependencies: math_dep,
)
extra_deps = {'test_ring': ring_writer_dep, 'test_series': series_dep}

record_tests = run_command('find', '.', '-maxdepth', '1', '-name', 'test_*.c', check: true)
foreach source : record_tests.stdout().split()
  name = source.split('/')[-1].split('.')[0]
  program = executable(name, source,
    dependencies: [reading_dep, dependency('threads'), extra_deps.get(name, [])],
    include_directories: name == 'test_threads' ? 'kernel' : [],
  )
  test(name, program, protocol: 'tap', timeout: 120, env: {'CMOCKA_MESSAGE_OUTPUT': 'TAP'})
endforeach

executable('ring_speed', '../bench/ring_speed.c',
  dependencies: [kutap_internal_dep, ring_writer_dep],
)

executable('starved_recorder', 'starved_recorder.c',
  dependencies: [kutap_internal_dep, failing_dep],
)
