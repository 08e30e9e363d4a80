// SPDX-License-Identifier: MIT
#include <kutap/base.h>

const char *kutap_version(void)
{
	return KUTAP_VERSION;
}
