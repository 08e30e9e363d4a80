# SPDX-License-Identifier: MIT

# The module's ring writer, compiled here against a few stand-ins for the kernel's headers.
ring_writer_dep = declare_dependency(
  sources: files('../../module/ring.c'),
  include_directories: 'kernel',
  compile_args: '-fno-strict-aliasing',
)

simulated_dep = declare_dependency(sources: 'simulated_cpus.c', dependencies: ring_writer_dep)

series_dep = declare_dependency(
  sources: files('../../cli/record/series.c', '../../cli/message.c', '../../cli/progress.c'),
  dependencies: math_dep,
)
extra_deps = {'test_drain': simulated_dep, 'test_ring': ring_writer_dep, 'test_series': series_dep}

record_tests = run_command('find', '.', '-maxdepth', '1', '-name', 'test_*.c', check: true)
foreach source : record_tests.stdout().split()
  name = source.split('/')[-1].split('.')[0]
  program = executable(name, source,
    dependencies: [reading_dep, dependency('threads'), extra_deps.get(name, [])],
    include_directories: name == 'test_threads' ? 'kernel' : [],
  )
  test(name, program, protocol: 'tap', timeout: 120, env: {'CMOCKA_MESSAGE_OUTPUT': 'TAP'})
endforeach

# Only the files that threads run in are instrumented. They take the place of the library's.
if can_use_tsan and meson.version().version_compare('>= 0.59')
  program = executable('test_drain_tsan', 'test_drain.c',
    '../../lib/format/compressors.c', '../../lib/format/writer.c', '../../lib/format/codec.c',
    '../../lib/record/capture.c', '../../lib/record/rings.c',
    dependencies: [reading_dep, simulated_dep],
    c_args: ['-fsanitize=thread', cc.get_supported_arguments('-Wno-tsan')],
    link_args: '-fsanitize=thread',
  )
  test('drain_tsan', find_program('env'),
    args: [fix_addresses ? ['setarch', '-R'] : [], program],
    protocol: 'tap',
    timeout: 120,
    env: {'CMOCKA_MESSAGE_OUTPUT': 'TAP', 'TSAN_OPTIONS': 'halt_on_error=1'},
  )
endif

executable('drain', '../bench/drain.c', dependencies: [kutap_internal_dep, simulated_dep])

executable('ring_speed', '../bench/ring_speed.c',
  dependencies: [kutap_internal_dep, ring_writer_dep],
)

executable('starved_recorder', 'starved_recorder.c',
  dependencies: [kutap_internal_dep, failing_dep],
)
