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
