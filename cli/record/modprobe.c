// SPDX-License-Identifier: MIT
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "../system.h"
#include "record.h"

#define MAX_FITTED_RING_BYTES (16 << 20)
#define MIN_FITTED_RING_BYTES (512 << 10)

/* Loads the module if need be. Returns why that failed, with the fix, or NULL. */
static const char *load_module(struct kutap_recorder_options options)
{
	struct kutap_recorder *recorder;
	char output[LINE_BYTES];

	if (geteuid() || module_is_loaded())
		return NULL;
	/* Options that are going to be refused are no reason to load anything. */
	options.source = KUTAP_SOURCE_MODULE;
	if (kutap_recorder_open(&options, &recorder, NULL) != -ENODEV) {
		kutap_recorder_close(recorder);
		return NULL;
	}
	if (!run_tool((const char *[]){ "modprobe", "kutap", NULL }, output) || !*output)
		return NULL;
	output[strcspn(output, "\n")] = '\0';
	if (strstr(output, "not found"))
		return "the kutap module is not installed for this kernel: install kutap-dkms and "
		       "the kernel's headers";
	if (strstr(output, "Key was rejected") || strstr(output, "key not available"))
		return "the kernel refuses the kutap module's signature: enrol its key, as 'kutap "
		       "doctor' shows";
	return "the kutap module would not load: 'kutap doctor' says why";
}

static bool lacks_room(int err)
{
	return err == -E2BIG || err == -ENOMEM;
}

/* After the options' own size, it tries rings of next_bytes, and then ever smaller ones. */
static int open_with_rings(const struct kutap_recorder_options *options, uint64_t next_bytes,
			   struct kutap_recorder **recorder)
{
	struct kutap_recorder_options smaller = *options;
	const char *cause = options->source == KUTAP_SOURCE_TRACEFS ? NULL : load_module(*options);
	struct kutap_error error;
	const struct kutap_status *status;
	int err = kutap_recorder_open(options, recorder, &error);

	for (; lacks_room(err) && next_bytes >= MIN_FITTED_RING_BYTES; next_bytes /= 2) {
		smaller.buffer_bytes = next_bytes;
		err = kutap_recorder_open(&smaller, recorder, &error);
	}
	if (err) {
		if (error.code == -ENODEV && geteuid())
			return fail("recording needs root: run it with sudo");
		return error.code == -ENODEV && cause ? fail("%s", cause) : fail_or_misuse(&error);
	}
	status = kutap_recorder_status(*recorder);
	if (status->fallback_reason)
		note("recording through tracefs, which costs more, because %s",
		     cause ?: status->fallback_reason);
	for (const char *line = status->hook_notes; line && *line; line = strchr(line, '\n') + 1)
		note("%.*s", (int)strcspn(line, "\n"), line);
	for (const char *const *limit = status->name_limits; *limit; limit++)
		warning("%s", *limit);
	return STATUS_OK;
}

int open_recorder(const struct kutap_recorder_options *options, struct kutap_recorder **recorder)
{
	return open_with_rings(options, 0, recorder);
}

int open_recorder_to_fit(const struct kutap_recorder_options *options,
			 struct kutap_recorder **recorder)
{
	return open_with_rings(options, options->buffer_bytes ? 0 : MAX_FITTED_RING_BYTES,
			       recorder);
}
