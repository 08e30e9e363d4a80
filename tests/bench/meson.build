# SPDX-License-Identifier: MIT
executable('decode', 'decode.c', dependencies: kutap_dep)
executable('window', 'window.c', dependencies: kutap_dep)
executable('turnover', 'turnover.c', dependencies: dependency('threads'))
