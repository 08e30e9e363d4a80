/* SPDX-License-Identifier: GPL-2.0-only */
/* The module builds without Meson, so it has the release's number here. A test compares them. */
#define KUTAP_MODULE_VERSION "1.0.0"
