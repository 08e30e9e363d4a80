# SPDX-License-Identifier: GPL-2.0-only
# Builds kutap.ko for the running kernel, or for the one whose headers KDIR names.
KDIR ?= /lib/modules/$(shell uname -r)/build

# The module needs no BTF, and making it would need pahole.
KBUILD = $(MAKE) -C $(KDIR) M=$(CURDIR) CONFIG_DEBUG_INFO_BTF_MODULES=

.PHONY: modules modules_install clean
modules modules_install clean:
	+$(KBUILD) $@
