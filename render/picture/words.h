/* SPDX-License-Identifier: MIT */
/* The wording of numbers, times and headings. */
#ifndef KR_WORDS_H
#define KR_WORDS_H

#include "base/count.h"
#include "picture/labels.h"

#define KR_WORD_BYTES 48

/* Phrases that the viewer's script also needs; viewer/page/facts.c passes them on. */
#define KR_PHRASE_AT_LEAST "≥ "
#define KR_PHRASE_ABOUT "≈ "
#define KR_PHRASE_RAN "ran %s"
#define KR_PHRASE_NO_CPU "no CPU %s"
#define KR_PHRASE_BUSY "%.0f%% busy"
#define KR_PHRASE_NEARLY_IDLE "under 1%% busy"
#define KR_PHRASE_PEAK "peak %s"
#define KR_PHRASE_AND_MORE "%s and %s more"
#define KR_PHRASE_AXIS "Time into the recording"
#define KR_PHRASE_AXIS_AFTER "After %s"
#define KR_PHRASE_ALL_CPUS "All CPUs"
#define KR_PHRASE_MANY_THREADS "many threads"

/* The result lasts to the end of the enclosing block. */
#define KR_VALUE(n, unit) kr_format_value(n, unit, (char[KR_WORD_BYTES]){ 0 })

char *kr_format_value(int64_t value, enum kr_unit unit, char text[KR_WORD_BYTES]);

/* As in "12.5%". */
#define KR_PERCENT(part, whole) kr_format_percent(part, whole, (char[16]){ 0 })
char *kr_format_percent(int64_t part, int64_t whole, char text[16]);

/* Exactly, for a multiple of step_ns, in the unit that suits largest_ns. */
char *kr_format_time(int64_t time_ns, int64_t step_ns, int64_t largest_ns,
		     char text[KR_WORD_BYTES]);

/* The time of day where a trace was recorded, likewise. */
char *kr_format_clock(const struct kutap_info *info, int64_t unix_ns, int64_t step_ns,
		      char text[KR_WORD_BYTES]);

/* Appends, and puts " · " between parts. */
void kr_append(char text[KR_TEXT_BYTES], const char *format, ...) KR_PRINTF(2);

/* Appends the machine, the date and the length of the whole recording. */
void kr_describe_window(const struct kr_panel *panel, char facts[KR_TEXT_BYTES]);
/* Its host, kernel and corrected clock. */
void kr_describe_panel(const struct kr_panel *panel, char facts[KR_TEXT_BYTES]);

extern const struct kr_layer_words {
	const char *name; /* for --show and --hide */
	const char *title;
	const char *meaning;
} kr_layers[KR_LAYER_COUNT];

#endif
