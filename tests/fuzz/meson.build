# SPDX-License-Identifier: MIT
if not have_render
  subdir_done()
endif

specimen = shared_module('specimen', 'specimen.c',
  c_args: ['-g', '-fno-sanitize=all'],
  link_args: ['-nostdlib', '-fno-sanitize=all', '-Wl,--build-id', '-Wl,-z,max-page-size=4096'],
  override_options: ['b_sanitize=none'],
)

# The libraries' own objects, so that targets reach their insides and --wrap reaches their calls.
fuzz_objects = render_lib.get_shared_lib().extract_all_objects(recursive: false)
fuzz_includes = [render_includes, include_directories('../../cli')]
fuzz_dep = declare_dependency(
  link_with: static_library('fuzz_targets',
    'containers.c', 'drawing.c', 'rules.c', 'scene.c', 'stages.c', 'target.c', 'traces.c',
    'control.c', '../../cli/record/protocol.c', 'symbols.c', parsing_sources,
    'config.c', '../../cli/record/config.c', 'host_files.c',
    c_args: '-DSPECIMEN="@0@"'.format(specimen.full_path()),
    include_directories: fuzz_includes,
    dependencies: [trace_makers_dep, parsing_deps],
  ),
  dependencies: [render_deps, trace_makers_dep, parsing_deps],
)

slice = executable('slice', 'slice.c',
  objects: fuzz_objects,
  dependencies: fuzz_dep,
  link_depends: specimen,
)
foreach target : ['kutap', 'kutrace', 'json', 'rules', 'control',
  'perf_map', 'kallsyms', 'go_table', 'answer', 'unwind', 'runtime_file', 'container_name',
  'elf', 'config', 'proc', 'manifest']
  test('fuzz_' + target, slice, args: target, env: render_test_env)
endforeach

test('allocations',
  executable('test_allocations', 'test_allocations.c',
    objects: fuzz_objects,
    dependencies: [fuzz_dep, reading_dep, failing_dep],
  ),
  protocol: 'tap',
  timeout: 120,
  env: render_test_env,
)

# Only tests/fuzz/run, which uses clang, asks for this one.
executable('libfuzzer', 'libfuzzer.c',
  objects: fuzz_objects,
  dependencies: fuzz_dep,
  link_args: '-fsanitize=fuzzer',
  build_by_default: false,
)
