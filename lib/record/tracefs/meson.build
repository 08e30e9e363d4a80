# SPDX-License-Identifier: MIT
lib_sources += files(
  'btf.c',
  'calls.c',
  'catalog.c',
  'choice.c',
  'extras.c',
  'instance.c',
  'interrupts.c',
  'janitor.c',
  'memory_ring.c',
  'scheduling.c',
  'source.c',
  'tap.c',
  'tasks.c',
  'translator.c',
  'triggers.c',
  'wiring.c',
)
lib_deps += [
  dependency('libtracefs', version: '>= 1.2', include_type: 'system'),
  dependency('threads'),
]
