# SPDX-License-Identifier: MIT
cli_sources += files(
  'findings.c',
  'installation.c',
  'loading.c',
  'overhead.c',
  'packages.c',
  'system.c',
  'trial.c',
)
