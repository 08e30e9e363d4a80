// SPDX-License-Identifier: MIT
/* A recording's header, facts, names and warnings, for streams, snapshots and live traces. */
#include "base/error.h"
#include "base/util.h"
#include "record/machine.h"
#include "record/recorder.h"

struct kt_file_header kt_recorder_header(const struct kutap_recorder *recorder,
					 struct kt_clock_sample start)
{
	return (struct kt_file_header){
		.source = recorder->source->kind,
		.clock_shift = recorder->source->clock_shift,
		.clock_hz = recorder->source->clock_hz,
		.start = start,
		.utc_offset_s = kt_machine_utc_offset_s(start.unix_ns),
	};
}

int kt_recorder_put_facts(struct kutap_recorder *recorder, const struct kt_name_sink *sink,
			  struct kutap_error *error)
{
	struct kt_source *source = recorder->source;

	return kt_machine_put_names(sink, error)
		?: (source->operations->put_names ? source->operations->put_names(source, sink, error) : 0)
		?: kt_put_name(sink, KT_NAME_FACT, 0, KT_FACT_CLOCK, recorder->source->clock_name,
			       error)
		?: kt_put_name(sink, KT_NAME_FACT, 0, KT_FACT_HOOKS, recorder->hooks, error)
		?: kt_put_name(sink, KT_NAME_FACT, 0, KT_FACT_MISSING_HOOKS, recorder->missing_hooks,
			       error);
}

void kt_recorder_scan_fragment(struct kutap_recorder *recorder, const struct kt_fragment *fragment)
{
	for (struct kt_name_provider **provider = recorder->providers; *provider; provider++)
		if ((*provider)->scan)
			(*provider)->scan(*provider, fragment);
}

static int put_warnings(uint64_t flags, const struct kt_name_sink *sink, struct kutap_error *error)
{
	static const struct {
		uint64_t flag;
		const char *text;
	} warnings[] = {
		{ KUTAP_WARNING_CLOCK_UNSTABLE,
		  "the clock became unstable during the recording, so times may be wrong" },
		{ KUTAP_WARNING_CPU_LEFT_OUT,
		  "a CPU came online, and was not recorded for want of memory" },
	};
	int err = 0;

	for (size_t i = 0; i < ARRAY_SIZE(warnings) && !err; i++)
		if (flags & warnings[i].flag)
			err = kt_put_name(sink, KT_NAME_FACT, i, KT_FACT_WARNING, warnings[i].text,
					  error);
	return err;
}

int kt_recorder_check_providers(struct kutap_recorder *recorder, struct kutap_error *error)
{
	bool out_of_memory = false;

	for (struct kt_name_provider **provider = recorder->providers; *provider; provider++) {
		out_of_memory |= (*provider)->out_of_memory;
		(*provider)->out_of_memory = false;
	}
	return out_of_memory ? kt_fail(error, -ENOMEM,
				       "out of memory for the names of cgroups or functions")
			     : 0;
}

int kt_recorder_put_names(struct kutap_recorder *recorder, enum kt_name_set which,
			  const struct kt_name_sink *sink, struct kutap_error *error)
{
	int err = which == KT_NAMES_NEW ? 0 : put_warnings(recorder->source->warnings, sink, error);

	for (struct kt_name_provider **provider = recorder->providers; *provider && !err;
	     provider++)
		err = (*provider)->put_names(*provider, which, sink, error);
	return err ?: kt_recorder_check_providers(recorder, error);
}
