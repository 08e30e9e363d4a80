# SPDX-License-Identifier: MIT
executable('symbols_session', 'session.c', dependencies: kutap_internal_dep)

# Tests on the host compile their own variants. arm64 guests have no compiler.
if meson.is_cross_build()
  foreach name, flags : {
    'omitted': ['-fomit-frame-pointer'],
    'signed': ['-fno-omit-frame-pointer', '-mbranch-protection=standard'],
  }
    executable('subject_' + name, 'subject.c', c_args: ['-O2', '-g0', flags])
  endforeach
endif
