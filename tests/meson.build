# SPDX-License-Identifier: MIT
subdir('guest')
subdir('bench')
subdir('symbols')
if not meson.is_cross_build()
  cmocka_dep = dependency('cmocka')
  subdir('cli')
  subdir('unit')
  subdir('render')
  subdir('analyze')
  subdir('export')
  subdir('record')
  subdir('fuzz')
endif
