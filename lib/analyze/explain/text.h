/* SPDX-License-Identifier: MIT */
/* The wording of causes. Results stay valid until kt_output_clear(). */
#ifndef KT_EXPLAIN_TEXT_H
#define KT_EXPLAIN_TEXT_H

#include "analyze/explain/explanation.h"
#include "analyze/words.h"
#include "base/count.h"

/* When memory runs out these set out->out_of_memory, and return NULL or "". */
void *kt_output_alloc(struct kt_output *out, size_t count, size_t bytes);
__attribute__((format(printf, 2, 3))) const char *kt_sprintf(struct kt_output *out,
							     const char *format, ...);
void kt_output_clear(struct kt_output *out);

const char *kt_thread_text(struct kt_output *out, const struct kutap_thread *thread);
/* Whom a part's text is about: its thread, or the request. */
const char *kt_subject_text(struct kt_output *out, const struct kutap_part *part);
/* The address of its other end. */
const char *kt_peer_text(struct kt_output *out, const struct kt_connection *connection);
/* Either may be empty. */
const char *kt_add_sentence(struct kt_output *out, const char *text, const char *sentence);

/* The wchan that the recorder's thread list gives for the key's sleep, or "". */
const char *kt_wait_channel(const struct kutap_trace *trace, const struct kt_cause_key *key);
/* Completes "the thread was". */
const char *kt_entry_text(struct kt_output *out, const struct kutap_trace *trace,
			  const struct kt_breakdown_entry *entry, bool is_delay);

/* The chain of wakers, or who used up a quota. May be empty. */
const char *kt_detail_text(struct kt_output *out, const struct kt_breakdown_entry *entry);

/* request_text.c. These two are for out->stall, which has its request. */
const char *kt_request_title(struct kt_output *out, const struct kt_target *target);
const char *kt_request_note(struct kt_output *out, const struct kt_target *target);
/* How many requests to the service it delayed. Takes NULL. */
uint64_t kt_incident_count_in(const struct kt_incident *incident, const struct kt_service *service);
/* A sentence on the busiest service. There must be one. */
const char *kt_services_text(struct kutap_explanation *explanation);
/* The slow requests that got this judgement, and are in no finding. */
uint64_t kt_count_unreported(const struct kt_slow_requests *requests, enum kt_judgement judgement);
/* Whether some slow request could be neither explained nor cleared. */
bool kt_has_doubts(const struct kt_slow_requests *requests);
/* Adds the notes on what could not be told. */
void kt_note_requests(struct kutap_explanation *explanation);

#endif
