// SPDX-License-Identifier: MIT
#include "present/row.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

const char *kt_row_name(const struct kutap_row *row, enum kutap_table table,
			char name[KT_ROW_NAME_BYTES])
{
	if (table == KUTAP_TABLE_CPU)
		snprintf(name, KT_ROW_NAME_BYTES, "%" PRIu64, row->id);
	else if (row->thread)
		snprintf(name, KT_ROW_NAME_BYTES, "%s/%" PRIu64,
			 *row->detail ? row->detail : row->name, row->id);
	else if (table == KUTAP_TABLE_SERVICE && row->container && *row->container)
		snprintf(name, KT_ROW_NAME_BYTES, "%s in %s", row->name, row->container);
	else if (table == KUTAP_TABLE_SERVICE)
		snprintf(name, KT_ROW_NAME_BYTES, "%s%s",
			 strcmp(row->detail, "client") ? "" : "calls to ", row->name);
	else if (table == KUTAP_TABLE_WAIT)
		snprintf(name, KT_ROW_NAME_BYTES, "%s%s%s", row->name, *row->detail ? ": " : "",
			 row->detail);
	else if (row->resource && (*row->resource->device || *row->resource->limit))
		snprintf(name, KT_ROW_NAME_BYTES, "%s %s (%s%s)", row->detail, row->name,
			 row->resource->device, row->resource->limit);
	else if (row->resource)
		snprintf(name, KT_ROW_NAME_BYTES, "%s %s", row->detail, row->name);
	else if (table == KUTAP_TABLE_CGROUP && !*row->name)
		snprintf(name, KT_ROW_NAME_BYTES, "(id %" PRIu64 ")", row->id);
	else if (table == KUTAP_TABLE_ERRNO && !*row->name)
		snprintf(name, KT_ROW_NAME_BYTES, "%s: errno %" PRIu64, row->detail, row->id);
	else if (table == KUTAP_TABLE_ERRNO)
		snprintf(name, KT_ROW_NAME_BYTES, "%s: %s", row->detail, row->name);
	else if (table == KUTAP_TABLE_INTERRUPT && !strcmp(row->detail, "irq"))
		snprintf(name, KT_ROW_NAME_BYTES, "%s (irq %" PRIu64 ")", row->name, row->id);
	else if (*row->detail && strlen(row->name) + strlen(row->detail) < KT_ROW_NAME_BYTES - 5)
		snprintf(name, KT_ROW_NAME_BYTES,
			 table == KUTAP_TABLE_SYMBOL ? "%s in %s" : "%s (%s)", row->name,
			 row->detail);
	else
		return row->name;
	return name;
}
