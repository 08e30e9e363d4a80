# SPDX-License-Identifier: MIT
lib_sources += files(
  'block.c',
  'blocked.c',
  'btf.c',
  'catalog.c',
  'cleanup_helper.c',
  'descriptors.c',
  'files.c',
  'hook_events.c',
  'instance.c',
  'interrupts.c',
  'memory_ring.c',
  'reader.c',
  'request_triggers.c',
  'scheduling.c',
  'socket_probes.c',
  'sockets.c',
  'source.c',
  'syscalls.c',
  'tasks.c',
  'tracepoint_source.c',
  'translator.c',
  'triggers.c',
)
lib_deps += [
  dependency('libtracefs', version: '>= 1.2', include_type: 'system'),
  dependency('threads'),
]
