# SPDX-License-Identifier: MIT
executable('count_kinds', 'count_kinds.c', dependencies: kutap_dep)
