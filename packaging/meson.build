# SPDX-License-Identifier: MIT

# DKMS looks in /usr/src. From another prefix, dkms-build hands it a copy.
dkms_source = get_option('prefix') / 'src' / 'kutap-' + meson.project_version()
install_subdir('../module', install_dir: dkms_source, strip_directory: true)
configure_file(
  input: 'dkms-build.sh',
  output: 'dkms-build',
  configuration: {'VERSION': meson.project_version(), 'DKMS_SOURCE': dkms_source},
  install_dir: get_option('libexecdir') / 'kutap',
  install_mode: 'rwxr-xr-x',
)

install_data('completion/kutap.bash',
  rename: 'kutap',
  install_dir: get_option('datadir') / 'bash-completion/completions',
)
install_data('completion/kutap.zsh',
  rename: '_kutap',
  install_dir: get_option('zsh_completion_dir'),
)
install_subdir('../docs',
  install_dir: get_option('datadir') / 'doc/kutap',
  strip_directory: true,
)

subdir('systemd')
