/* SPDX-License-Identifier: MIT */
/* What the formats share: the request, a buffered output, and the first failure. */
#ifndef KT_EXPORT_H
#define KT_EXPORT_H

#include <kutap/tables.h>

#include "base/numbering.h"
#include "model/pass.h"

#define KT_EXPORT_BUFFER_BYTES 65536

struct kt_export {
	struct kutap_trace *trace;
	struct kutap_export_options options;
	struct kt_selection selection; /* with to_ns inside the trace */
	/* Whatever fails sets this, and nothing is written from then on. */
	struct kutap_error failure;
	int fd;
	size_t buffered;
	uint8_t buffer[KT_EXPORT_BUFFER_BYTES];
};

/* Like kt_selection_init(), but it ends the window within the trace, and refuses an empty one. */
int kt_window_init(struct kt_selection *selection, const struct kutap_trace *trace,
		   const struct kutap_selection *given, struct kutap_error *error);

void kt_export_write(struct kt_export *export, const void *data, size_t bytes);
/* For a line of under 1 KiB. */
__attribute__((format(printf, 2, 3))) void kt_export_print(struct kt_export *export,
							   const char *format, ...);
__attribute__((format(printf, 2, 3))) void kt_export_note(const struct kt_export *export,
							  const char *format, ...);

/* Runs the pass over the selection, and closes it. It provides the resources for on_wait. */
int kt_export_pass(struct kt_export *export, struct kt_pass *pass);
/* Visits the selection's requests. */
int kt_export_requests(struct kt_export *export, kutap_request_fn *on_request, void *context);

/* tables/rows.c. Gives the rows of those tables. Returns on_row's result, or the failure's code. */
int kt_export_rows(struct kt_export *export, uint64_t tables, kutap_cells_fn *on_row,
		   void *context);

/* Opens the profile that covers those kinds. NULL after a failure. */
struct kutap_profile *kt_export_profile(struct kt_export *export, uint64_t kinds);

/* Numbers a key, and returns whether it is new. After a failure the number is 0. */
bool kt_export_number(struct kt_export *export, struct kt_numbering *numbering, uint64_t key,
		      int *number);

/* Each returns the code of export->failure. */
int kt_export_csv(struct kt_export *export);
int kt_export_perfetto(struct kt_export *export);
int kt_export_pprof(struct kt_export *export);
int kt_export_folded(struct kt_export *export);
int kt_export_kutrace(struct kt_export *export);
int kt_export_kutrace_json(struct kt_export *export);

#endif
