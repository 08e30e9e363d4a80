# SPDX-License-Identifier: MIT
lib_sources = []
xxhash_dep = dependency('libxxhash', version: '>= 0.8.0', required: false)
if not xxhash_dep.found()
  xxhash_dep = declare_dependency(include_directories: include_directories('base/fallback'))
endif
lib_deps = [dependency('libzstd'), xxhash_dep]
public_include = include_directories('include')
private_include = include_directories('.', '../module')

subdir('base')
subdir('format')
subdir('decode')
subdir('model')
subdir('probe')
subdir('symbols')
subdir('record')
subdir('record/retention')
subdir('analyze')
subdir('analyze/losses')
subdir('interop')

# libkutap finds it here, and once installed in a folder beside itself.
symbols_helper = executable('kutap-symbols', helper_sources,
  include_directories: [public_include, private_include],
  dependencies: helper_deps,
  # A sanitizer's runtime cannot work under its seccomp filter. The fuzz targets cover its parsers.
  override_options: ['b_sanitize=none'],
  install: true,
  install_dir: helper_dir,
)

version_script = meson.current_source_dir() / 'libkutap.map'
libkutap = both_libraries('kutap', lib_sources,
  include_directories: [public_include, private_include],
  dependencies: lib_deps,
  gnu_symbol_visibility: 'hidden',
  link_args: '-Wl,--version-script=' + version_script,
  link_depends: [version_script, symbols_helper],
  version: '1.0.0',
  install: true,
)

install_subdir('include/kutap', install_dir: get_option('includedir'))

pkgconfig.generate(libkutap,
  name: 'kutap',
  description: 'Records, decodes and explains where every nanosecond of every CPU went',
)

kutap_dep = declare_dependency(
  link_with: libkutap.get_shared_lib(),
  include_directories: public_include,
)
kutap_internal_dep = declare_dependency(
  link_with: libkutap.get_static_lib(),
  include_directories: [public_include, private_include],
  dependencies: lib_deps,
)
