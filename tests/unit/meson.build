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
  'arrays': [],
  'compatibility': [],
  'concurrency': [],
  'damage': [],
  'json_reader': [],
  'diff_noise': math_dep,
  'late_entries': [],
  'mappings': [],
  'memory': failing_dep,
  'output': declare_dependency(
    sources: base_file_sources + files(
      '../../cli/message.c', '../../cli/output.c', '../../cli/progress.c',
    ),
    include_directories: include_directories('../../cli', '../../lib'),
  ),
  'parsing': [],
  'properties': [],
  'spans': [],
  'stacks': [],
  'syscalls': [],
  'workers': [failing_dep, declare_dependency(link_args: '-Wl,--wrap=pthread_create')],
  'xxh3': [],
}

foreach name, needs : unit_tests
  program = executable('test_' + name, 'test_@0@.c'.format(name),
    dependencies: [reading_dep, needs],
  )
  test(name, program, protocol: 'tap', timeout: 120, env: {'CMOCKA_MESSAGE_OUTPUT': 'TAP'})
endforeach

# With its own instrumented copy of the library's reading side. ASan and TSan exclude each other.
can_use_tsan = get_option('b_sanitize') == 'none' and cc.has_link_argument('-fsanitize=thread')
if meson.version().version_compare('>= 0.59') and can_use_tsan
  reading_sources = []
  foreach source : lib_sources
    folder = fs.parent(source)
    if not folder.contains('lib/record') and not folder.contains('lib/probe')
      reading_sources += source
    endif
  endforeach
  program = executable('test_concurrency_tsan', 'test_concurrency.c', reading_sources,
    dependencies: reading_dep,
    c_args: '-fsanitize=thread',
    link_args: '-fsanitize=thread',
    override_options: 'optimization=0',
  )
  # Older TSan runtimes cannot start under a newer kernel's address randomisation.
  fix_addresses = run_command('sh', '-c', 'setarch -R true', check: false).returncode() == 0
  test('concurrency_tsan', find_program('env'),
    args: [fix_addresses ? ['setarch', '-R'] : [], program],
    protocol: 'tap',
    timeout: 120,
    env: {'CMOCKA_MESSAGE_OUTPUT': 'TAP', 'TSAN_OPTIONS': 'halt_on_error=1'},
  )
endif
