# SPDX-License-Identifier: MIT
lib_sources += files('directory.c', 'eviction.c', 'folder.c', 'manifest.c')
