# SPDX-License-Identifier: MIT
executable('decode', 'decode.c', dependencies: kutap_dep)
executable('window', 'window.c', dependencies: kutap_dep)
executable('turnover', 'turnover.c', dependencies: dependency('threads'))
executable('request_cost', 'request_cost.c')
shared_module('count_blocks', 'count_blocks.c', name_prefix: '')
