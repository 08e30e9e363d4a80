# SPDX-License-Identifier: MIT
config_dir = get_option('prefix') / get_option('sysconfdir') / 'kutap'

configure_file(
  input: 'kutap.service.in',
  output: 'kutap.service',
  configuration: {
    'bindir': get_option('prefix') / get_option('bindir'),
    'config_dir': config_dir,
  },
  install_dir: 'lib/systemd/system',
)
install_data('kutap-module.service', install_dir: 'lib/systemd/system')
install_data('kutap.conf', install_dir: config_dir)
install_data('kutap.sysusers', install_dir: 'lib/sysusers.d', rename: 'kutap.conf')
