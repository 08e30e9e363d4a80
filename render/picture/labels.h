/* SPDX-License-Identifier: MIT */
/* The labels of spans, intervals and instants, in pictures and in the viewer. */
#ifndef KR_LABELS_H
#define KR_LABELS_H

#include "picture/picture.h"

#define KR_LABEL_CHOICES 4
#define KR_LABEL_BYTES 192

/*
 * What varies within a label; NULL where it is absent. A picture passes the values. The viewer
 * passes placeholders such as "{arg}", and its script fills those in for each item.
 */
struct kr_label_parts {
	const char *name, *call, *thread, *arg, *result, *value, *id, *duration;
	const char *description; /* replaces the usual one of a span */
};

/* The longest first; the first that fits is drawn. Some may be empty. */
struct kr_labels {
	char choices[KR_LABEL_CHOICES][KR_LABEL_BYTES];
};

/* What it is, as in "read(3) = 4096". */
void kr_describe_span(const struct kutap_span *span, const struct kr_label_parts *parts,
		      char text[KR_LABEL_BYTES]);
/* Unless it stands alone, it leaves out what its row's name says. */
void kr_describe_interval(enum kutap_layer layer, enum kr_colour_class cls,
			  const struct kr_label_parts *parts, bool stands_alone,
			  char text[KR_LABEL_BYTES]);
/* Takes an event's type and code. */
void kr_describe_instant(uint32_t type, uint32_t code, const struct kr_label_parts *parts,
			 char text[KR_LABEL_BYTES]);

void kr_label_span(const struct kutap_span *span, const struct kr_label_parts *parts,
		   bool row_names_thread, struct kr_labels *labels);
void kr_label_with_duration(const char *description, const char *duration,
			    struct kr_labels *labels);
void kr_label_block(const struct kr_panel *panel, enum kutap_layer layer,
		    const struct kr_block *block, struct kr_labels *labels);

#endif
