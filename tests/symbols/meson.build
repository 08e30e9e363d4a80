# SPDX-License-Identifier: MIT
executable('symbols_session', 'session.c', dependencies: kutap_internal_dep)

# For guests. Tests on the host compile their own variants.
foreach name, flags : {
  'omitted': ['-fomit-frame-pointer'],
  'framed': ['-fno-omit-frame-pointer', cc.get_supported_arguments('-mbranch-protection=standard')],
}
  executable('subject_' + name, 'subject.c', c_args: ['-O2', flags], link_args: '-Wl,-z,now')
endforeach
