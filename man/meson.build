# SPDX-License-Identifier: MIT
pages = ['kutap.1', 'libkutap.3', 'kutap.5']
foreach name : commands
  pages += 'kutap-@0@.1'.format(name)
endforeach

page_dirs = []
foreach page : pages
  page_dirs += get_option('mandir') / 'man' + page.split('.')[1]
endforeach

page_sources = files('ctables.py', 'kutap.1.in', 'kutap.5.in', 'libkutap.3.in', 'roff.py')
foreach name : commands
  if import('fs').exists('sections' / name + '.roff')
    page_sources += files('sections' / name + '.roff')
  endif
endforeach

# It reads the sources rather than run the command, which a cross build could not do.
custom_target('manual',
  output: pages,
  command: [
    import('python').find_installation('python3'), '-B', files('generate.py'),
    '--output', '@OUTDIR@',
    '--version', meson.project_version(),
    '--commands', commands,
    '--sources', cli_sources,
    '--compiler', cc.cmd_array(),
  ],
  depend_files: page_sources,
  # Which is linked again whenever a header changes.
  depends: kutap_exe,
  build_by_default: true,
  install: true,
  install_dir: page_dirs,
)
