# SPDX-License-Identifier: MIT

# Enough to load the library at run time, which needs neither it nor Cairo to be built.
render_includes = include_directories('include')

cairo_dep = dependency('cairo', version: '>= 1.15.10', required: get_option('render'))
pango_dep = dependency('pangocairo', version: '>= 1.42', required: get_option('render'))
png_dep = dependency('libpng', version: '>= 1.6', required: get_option('render'))
zlib_dep = dependency('zlib', required: get_option('render'))
have_render = cairo_dep.found() and pango_dep.found() and png_dep.found() and zlib_dep.found()
if not have_render
  subdir_done()
endif

subdir('viewer')

render_deps = [cairo_dep, pango_dep, png_dep, zlib_dep, math_dep, xxhash_dep,
  dependency('threads')]
render_map = meson.current_source_dir() / 'libkutap-render.map'
render_lib = both_libraries('kutap-render',
  files(
    '../lib/base/abi.c',
    '../lib/base/error.c',
    '../lib/base/table.c',
    '../lib/base/util.c',
    '../lib/model/calls.c',
    '../lib/model/intervals.c',
    '../lib/model/syscalls.c',
    'flame/caption.c',
    'flame/differential.c',
    'flame/draw.c',
    'flame/flame.c',
    'flame/names.c',
    'flame/page.c',
    'flame/tree.c',
    'picture/choose_rows.c',
    'picture/cpus.c',
    'picture/detail.c',
    'picture/draw_frame.c',
    'picture/draw_lane.c',
    'picture/draw_overlays.c',
    'picture/draw_request.c',
    'picture/draw_rows.c',
    'picture/intervals.c',
    'picture/labels.c',
    'picture/lane.c',
    'picture/layout.c',
    'picture/lock_waits.c',
    'picture/markup.c',
    'picture/output.c',
    'picture/painter.c',
    'picture/palette.c',
    'picture/picture.c',
    'picture/png_file.c',
    'picture/request.c',
    'picture/rows.c',
    'picture/sheet.c',
    'picture/web.c',
    'picture/words.c',
    'report/diff.c',
    'report/document.c',
    'report/draw_latency.c',
    'report/findings.c',
    'report/html.c',
    'report/latency.c',
    'report/lead.c',
    'report/load.c',
    'report/markdown.c',
    'report/pdf.c',
    'report/report.c',
    'report/stall_picture.c',
    'report/tables.c',
    'viewer/page/dictionary.c',
    'viewer/page/facts.c',
    'viewer/page/gather.c',
    'viewer/page/items.c',
    'viewer/page/page.c',
    'viewer/page/paths.c',
    'viewer/page/payloads.c',
    'viewer/page/requests.c',
    'viewer/page/resources.c',
    'viewer/page/stacks.c',
  ),
  present_sources,
  web_sources,
  include_directories: [render_includes, private_include],
  dependencies: [kutap_dep, render_deps],
  gnu_symbol_visibility: 'hidden',
  # GLib's types, once registered, cannot be unloaded.
  link_args: ['-Wl,--version-script=' + render_map, '-Wl,-z,nodelete'],
  link_depends: render_map,
  version: '1.0.0',
  install: true,
)
render_dep = declare_dependency(
  link_with: render_lib.get_shared_lib(),
  include_directories: render_includes,
  dependencies: kutap_dep,
)

install_headers('include/kutap/flame.h', 'include/kutap/render.h', 'include/kutap/report.h',
  subdir: 'kutap')
pkgconfig.generate(render_lib,
  name: 'kutap-render',
  description: 'Draws kutap traces as timelines, flame graphs, interactive pages and reports',
  requires: 'kutap',
)

draw_timeline_exe = executable('draw_timeline', '../examples/draw_timeline.c',
  dependencies: [render_dep, cairo_dep],
)
