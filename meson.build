# SPDX-License-Identifier: MIT
project('kutap', 'c',
  version: '1.0.0',
  license: ['MIT', 'GPL-2.0-only'],
  meson_version: '>= 0.53',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-D_FILE_OFFSET_BITS=64',
  '-DKUTAP_VERSION="@0@"'.format(meson.project_version()),
  cc.get_supported_arguments(
    '-Wshadow', '-Wmissing-prototypes', '-Wstrict-prototypes', '-Wvla',
    '-Wno-unused-parameter', '-Wno-missing-field-initializers', '-Wno-format-truncation',
  ),
  language: 'c',
)

fs = import('fs')
pkgconfig = import('pkgconfig')
math_dep = cc.find_library('m', required: false)

subdir('lib')
subdir('lib/present')
subdir('render')
subdir('cli')
subdir('examples')
subdir('man')
subdir('packaging')
if get_option('tests')
  subdir('tests')
endif
