/* SPDX-License-Identifier: MIT */
/* The command links SQLite itself, so that programs which embed libkutap need not. */
#ifndef CLI_EXPORT_SQLITE_H
#define CLI_EXPORT_SQLITE_H

#include <kutap/tables.h>

#include "message.h"
#include "output.h"

#ifdef HAVE_SQLITE
/* Writes those tables, or with 0 all, and ends the output. Returns an exit status. */
int export_sqlite(struct kutap_trace *trace, const struct kutap_export_options *options,
		  uint64_t tables, struct output *output);
#else
static inline int export_sqlite(struct kutap_trace *trace,
				const struct kutap_export_options *options, uint64_t tables,
				struct output *output)
{
	output_discard(output);
	return fail("this kutap was built without SQLite; export each table as CSV, as with "
		    "--format causes-csv");
}
#endif

#endif
