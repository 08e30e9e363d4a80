/* SPDX-License-Identifier: MIT */
/*
 * Takes out of a trace what could tell of the host or its work. Everything goes unless it is known
 * to be harmless. Equal names, ids and addresses stay equal, so marks, locks and sockets still pair.
 */
#ifndef KT_REDACT_H
#define KT_REDACT_H

#include "decode/trace.h"
#include "base/numbering.h"

#define KT_REDACTED_TEXT_BYTES 32

struct kt_redacted_thread {
	struct kutap_thread thread;
	char name[KT_REDACTED_TEXT_BYTES];
	char process_name[KT_REDACTED_TEXT_BYTES];
};

struct kt_redacted_frame {
	char function[KT_REDACTED_TEXT_BYTES];
	char object[KT_REDACTED_TEXT_BYTES];
};

/* Zero it and set `failure`. */
struct kt_redactor {
	struct kutap_error *failure;
	struct kt_numbering thread_names, labels, devices, ids, paths, addresses, functions,
		objects;
	bool *in_transfer; /* by thread index: its system call has read or written a socket */
	size_t thread_capacity;

	/* What the latest result points to. */
	struct kt_redacted_thread thread, other;
	struct kutap_frames frames;
	struct kutap_socket socket;
	char text[KT_REDACTED_TEXT_BYTES];
};

/* Changes the event. Returns 1 if it is to be kept, 0 if not, or a negative errno. */
int kt_redact_event(struct kt_redactor *redactor, struct kutap_event *event);
/* These two redact part of an event. The second gives it a name for that path, and new data. */
const struct kutap_thread *kt_redact_thread(struct kt_redactor *redactor,
					    const struct kutap_thread *thread);
void kt_redact_resource(struct kt_redactor *redactor, struct kutap_event *event, const char *path);
/* The result points into `texts`. */
struct kutap_frame kt_redact_frame(struct kt_redactor *redactor, const struct kutap_frame *frame,
				   struct kt_redacted_frame *texts);
/* What to keep of a name, or NULL. */
const char *kt_redact_name(struct kt_redactor *redactor, const struct kutap_trace *trace,
			   const struct kt_name *name);
void kt_redactor_free(struct kt_redactor *redactor);

#endif
