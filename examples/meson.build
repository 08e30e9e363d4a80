# SPDX-License-Identifier: MIT
foreach name : ['count_calls', 'count_kinds', 'flight_recorder', 'slow_requests']
  executable(name, name + '.c', dependencies: kutap_dep)
endforeach

executable('count_calls_static', 'count_calls.c',
  include_directories: public_include,
  link_with: libkutap.get_static_lib(),
  dependencies: lib_deps,
)

# Marks need only their header.
executable('marked_server', 'marked_server.c',
  include_directories: public_include,
  dependencies: dependency('threads'),
)
