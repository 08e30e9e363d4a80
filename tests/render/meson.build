# SPDX-License-Identifier: MIT
if not have_render
  subdir_done()
endif

render_test_env = {
  'CMOCKA_MESSAGE_OUTPUT': 'TAP',
  'LSAN_OPTIONS': 'print_suppressions=0:suppressions=' + meson.current_source_dir() / 'leaks.supp',
}

test('picture',
  executable('test_picture', 'test_picture.c',
    dependencies: [render_dep, cairo_dep, cmocka_dep, trace_makers_dep],
  ),
  protocol: 'tap',
  env: render_test_env,
)

test('extra_events',
  executable('test_extra_events', 'test_extra_events.c',
    objects: render_lib.get_shared_lib().extract_all_objects(recursive: false),
    include_directories: render_includes,
    dependencies: [render_deps, cmocka_dep, trace_makers_dep],
    link_args: '-Wl,--wrap=kutap_cursor_visit',
  ),
  protocol: 'tap',
  env: render_test_env,
)

test('documents',
  executable('test_documents', 'test_documents.c',
    objects: render_lib.get_shared_lib().extract_all_objects(recursive: false),
    include_directories: render_includes,
    dependencies: [render_deps, reading_dep, failing_dep],
  ),
  protocol: 'tap',
  env: render_test_env,
)
