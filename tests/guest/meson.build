# SPDX-License-Identifier: MIT

# Each C file here is a workload of its own, which guests find on their PATH.
workloads = run_command('find', '.', '-maxdepth', '1', '-name', '*.c', check: true)
foreach source : workloads.stdout().split()
  name = source.split('/')[-1].split('.')[0]
  executable(name, source,
    c_args: name == 'known_stacks' ? ['-O2', '-fomit-frame-pointer'] : [],
    dependencies: [kutap_dep, dependency('threads')],
  )
endforeach
