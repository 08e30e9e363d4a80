# SPDX-License-Identifier: MIT
web_sources = []
foreach name, folder : {'viewer': '.', 'flame': 'flame'}
  web_sources += custom_target(name + '.c',
    input: ['common.css', folder / 'page.css', folder / 'page.html', folder / 'main.js'],
    output: name + '.c',
    depfile: name + '.d',
    command: [find_program('python3'), files('embed.py'), '@INPUT@', '@OUTPUT@', '@DEPFILE@'],
  )
endforeach
