# SPDX-License-Identifier: MIT

# Made-up traces, for any test: script.h and workload.h.
trace_makers_dep = declare_dependency(
  link_with: static_library('trace_makers',
    'sampler.c', 'script.c', 'service.c', 'standard_names.c', 'workload.c',
    dependencies: kutap_internal_dep,
  ),
  include_directories: '.',
  dependencies: kutap_internal_dep,
)

executable('mktrace', 'mktrace.c', dependencies: trace_makers_dep)
