// SPDX-License-Identifier: MIT
#include "picture/labels.h"

#include <inttypes.h>

#include "model/syscalls.h"
#include "picture/words.h"

#define SET(label, ...) snprintf(label, KR_LABEL_BYTES, __VA_ARGS__)

void kr_describe_span(const struct kutap_span *span, const struct kr_label_parts *parts,
		      char text[KR_LABEL_BYTES])
{
	const char *result = parts->result ?: "";

	if (parts->description)
		SET(text, "%s", parts->description);
	/* A trace keeps 16 bits of the first argument, which is enough only for a descriptor. */
	else if (span->kind == KUTAP_SPAN_SYSCALL)
		SET(text, "%s(%s)%s%s", parts->name,
		    kt_syscall_traits(span->name) & KT_SYSCALL_TAKES_FD ? parts->arg ?: "…" : "",
		    *result ? " = " : "", result);
	else if (span->kind == KUTAP_SPAN_WAIT && span->call_name && span->code != KUTAP_WAIT_CPU)
		SET(text, "%s in %.100s", kr_wait_style(span->code)->phrase, parts->call);
	else if (span->kind == KUTAP_SPAN_WAIT)
		SET(text, "%s", kr_wait_style(span->code)->phrase);
	else if (span->kind == KUTAP_SPAN_LOST)
		SET(text, "%s%sevents lost", result, *result ? " " : "");
	else if (span->kind == KUTAP_SPAN_KERNEL)
		SET(text, "kernel");
	else if (span->flags & KUTAP_FLAG_UNDIVIDED)
		SET(text, "running");
	else if (span->kind == KUTAP_SPAN_USER || span->kind == KUTAP_SPAN_IDLE ||
		 span->kind == KUTAP_SPAN_UNRECORDED)
		SET(text, "%s", kr_class_meaning(kr_kind_class(span->kind, false)));
	else
		SET(text, "%s", parts->name);
}

void kr_label_span(const struct kutap_span *span, const struct kr_label_parts *parts,
		   bool row_names_thread, struct kr_labels *labels)
{
	bool own_code = span->kind == KUTAP_SPAN_USER || span->kind == KUTAP_SPAN_KERNEL;
	char(*choices)[KR_LABEL_BYTES] = labels->choices;
	char description[KR_LABEL_BYTES];

	if (own_code && !row_names_thread)
		SET(description, "%s", parts->name);
	else
		kr_describe_span(span, parts, description);
	kr_label_with_duration(description, parts->duration, labels);
	if (span->kind == KUTAP_SPAN_WAIT) {
		const struct kr_wait_style *reason = kr_wait_style(span->code);

		SET(choices[1], "%s · %s", reason->phrase, parts->duration);
		SET(choices[2], "%s · %s", reason->word, parts->duration);
		SET(choices[3], "%s", reason->word);
	} else if (own_code && row_names_thread) {
		*choices[1] = '\0';
	} else if (span->kind == KUTAP_SPAN_IDLE || span->kind == KUTAP_SPAN_UNRECORDED) {
		*choices[2] = '\0';
	} else {
		SET(choices[2], "%s", span->kind == KUTAP_SPAN_LOST ? "lost" : parts->name);
	}
}

void kr_describe_interval(enum kutap_layer layer, enum kr_colour_class cls,
			  const struct kr_label_parts *parts, bool stands_alone,
			  char text[KR_LABEL_BYTES])
{
	const char *subject = stands_alone ? parts->name : "", *space = stands_alone ? " " : "";

	if (layer == KUTAP_LAYER_LOCKS && cls == CLASS_INTERVAL)
		SET(text, "%s holds %s", parts->thread, stands_alone ? subject : "it");
	else if (layer == KUTAP_LAYER_LOCKS)
		SET(text, "%s waits%s%s", parts->thread, stands_alone ? " for " : "", subject);
	else if (layer == KUTAP_LAYER_THROTTLING)
		SET(text, "%son CPU %s", stands_alone ? "throttled " : "", parts->value);
	else if (layer == KUTAP_LAYER_IDLE_STATES)
		SET(text, "state %s", parts->value);
	else if (parts->id)
		SET(text, "%s%s#%s", subject, space, parts->id);
	else
		SET(text, "%s", parts->name);
}

void kr_label_with_duration(const char *description, const char *duration, struct kr_labels *labels)
{
	*labels = (struct kr_labels){ 0 };
	SET(labels->choices[0], "%.140s · %s", description, duration);
	SET(labels->choices[1], "%s", description);
	SET(labels->choices[2], "%s", duration);
}

void kr_describe_instant(uint32_t type, uint32_t code, const struct kr_label_parts *parts,
			 char text[KR_LABEL_BYTES])
{
	const char *direction = code == KUTAP_DIRECTION_IN ? "in" : "out";

	if (type == KUTAP_EVENT_PACKET)
		SET(text, "packet %s", direction);
	else if (type == KUTAP_EVENT_MESSAGE)
		SET(text, "%s bytes %s", parts->value, direction);
	else
		SET(text, "%s%s%s", parts->name, *parts->name && parts->value ? " = " : "",
		    parts->value ?: "");
}

/* NULL if the span has no result to show. */
static const char *format_result(const struct kutap_trace *trace, const struct kutap_span *span,
				 char text[KR_WORD_BYTES])
{
	const char *error = NULL;

	if (span->kind == KUTAP_SPAN_LOST)
		return span->result > 0 ? kt_format_count(span->result, text) : NULL;
	if (span->result < 0 && span->result >= -KT_MAX_ERRNO)
		error = kutap_trace_errno_name(trace, (int)-span->result);
	if (error)
		snprintf(text, KR_WORD_BYTES, "-%s", error);
	else if (span->result > UINT32_MAX)
		snprintf(text, KR_WORD_BYTES, "%#" PRIx64, (uint64_t)span->result);
	else
		snprintf(text, KR_WORD_BYTES, "%" PRId64, span->result);
	return span->flags & KUTAP_FLAG_HAS_RESULT ? text : NULL;
}

void kr_label_block(const struct kr_panel *panel, enum kutap_layer layer,
		    const struct kr_block *block, struct kr_labels *labels)
{
	const struct kutap_span *span = &block->span;
	int64_t end_ns = span->start_ns + span->dur_ns;
	char duration[KR_WORD_BYTES], result[KR_WORD_BYTES], number[24],
		description[KR_LABEL_BYTES];
	struct kr_label_parts parts = { .name = span->name,
					.call = span->call_name,
					.thread = span->thread->name,
					.duration = duration };
	const char *sign = "";

	/* A span that the window or the trace cut off has no known length. */
	if (!span->start_ns || span->start_ns == panel->ruler.from_ns ||
	    end_ns == panel->ruler.to_ns || end_ns == panel->info->duration_ns)
		sign = KR_PHRASE_AT_LEAST;
	else if (span->flags & KUTAP_FLAG_ESTIMATED)
		sign = KR_PHRASE_ABOUT;
	snprintf(duration, sizeof(duration), "%s%s", sign, DURATION_TEXT(span->dur_ns));
	if (layer >= KUTAP_LAYER_MARKS) {
		snprintf(result, sizeof(result), "%" PRId64, span->result);
		snprintf(number, sizeof(number), "%" PRIu64, (uint64_t)span->result);
		parts.value = result;
		parts.id = span->result ? number : NULL;
		kr_describe_interval(layer, block->cls, &parts, false, description);
		kr_label_with_duration(description, duration, labels);
		return;
	}
	snprintf(number, sizeof(number), "%u", span->arg);
	parts.arg = span->flags & KUTAP_FLAG_HAS_ARG ? number : NULL;
	parts.result = format_result(panel->trace, span, result);
	kr_label_span(span, &parts,
		      layer == KUTAP_LAYER_THREADS ||
			      (layer == KUTAP_LAYER_CPUS && panel->cpu_style == CPUS_FULL),
		      labels);
}
