# SPDX-License-Identifier: MIT
lib_sources += files(
  'capture.c',
  'cgroup_layout.c',
  'cgroups.c',
  'clock_steps.c',
  'firings.c',
  'devices.c',
  'hooks.c',
  'host.c',
  'host_probe.c',
  'live.c',
  'metadata.c',
  'module.c',
  'options.c',
  'proc_reader.c',
  'procfs.c',
  'recorder.c',
  'rings.c',
  'rules.c',
  'snapshot.c',
  'stream.c',
  'syscall_names.c',
  'system.c',
  'thread_list.c',
  'thread_resources.c',
)
lib_deps += dependency('libseccomp')

subdir('containers')
subdir('stacks')
subdir('symbols')
subdir('tracefs')
