# SPDX-License-Identifier: MIT
executable('decode', 'decode.c', dependencies: kutap_dep)
