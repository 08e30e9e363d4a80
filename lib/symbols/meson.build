# SPDX-License-Identifier: MIT
lib_sources += files(
  'answers.c',
  'process.c',
  'symbolizer.c',
)
iberty_dep = cc.find_library('iberty', required: get_option('demangle'))
have_rust_demangler = iberty_dep.found() and cc.has_function('rust_demangle_callback',
  dependencies: iberty_dep)
summary({'C++': iberty_dep.found(), 'Rust': have_rust_demangler}, section: 'Demangles',
  bool_yn: true)
helper_dir = get_option('libdir') / 'kutap'
lib_deps += cc.find_library('dl', required: false)
configure_file(output: 'config.h', configuration: {
  'KT_DEMANGLES_CXX': iberty_dep.found().to_int(),
  'KT_DEMANGLES_RUST': have_rust_demangler.to_int(),
  'KT_HELPER_DIR': '"@0@"'.format(get_option('prefix') / helper_dir),
})

# Only the helper program parses users' files, so libkutap needs none of these libraries.
parsing_sources = files(
  'helper/demangle.c',
  'helper/expression.c',
  'helper/frame_rules.c',
  'helper/go.c',
  'helper/kallsyms.c',
  'helper/perf_map.c',
  'helper/program.c',
  'helper/source_lines.c',
  'helper/symbol_table.c',
  'helper/unwind.c',
)
parsing_deps = [
  dependency('libdw'),
  dependency('libelf'),
  dependency('liblzma'),
  xxhash_dep,
  iberty_dep,
]
helper_sources = parsing_sources + files(
  '../base/table.c',
  '../base/util.c',
  'helper/confine.c',
  'helper/files.c',
  'helper/main.c',
  'helper/opener.c',
  'helper/parser.c',
)
helper_deps = parsing_deps + [
  dependency('libseccomp'),
  dependency('threads'),
  cc.find_library('dl', required: false),
]
