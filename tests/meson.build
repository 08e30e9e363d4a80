# SPDX-License-Identifier: MIT
subdir('guest')
subdir('bench')
if not meson.is_cross_build()
  cmocka_dep = dependency('cmocka')
  subdir('cli')
  subdir('unit')
  subdir('render')
  foreach part : ['analyze', 'export', 'record', 'fuzz']
    if fs.exists(part / 'meson.build')
      subdir(part)
    endif
  endforeach
endif
