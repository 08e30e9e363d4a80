/* SPDX-License-Identifier: MIT */
/*
 * Inputs that are not read in place. Each of these calls writes a temporary file, and puts it in
 * place of the trace's input.
 */
#ifndef KT_IMPORT_H
#define KT_IMPORT_H

#include "decode/trace.h"

/* gzip or zstd. The result is whatever they held. */
bool kt_packed_file_matches(const uint8_t *start, size_t bytes);
int kt_packed_file_unpack(struct kutap_trace *trace, struct kutap_error *error);

/* KUtrace's span JSON, alone or in an HTML page. The result is a .kutap file. */
bool kt_json_file_matches(const uint8_t *start, size_t bytes);
int kt_json_file_convert(struct kutap_trace *trace, struct kutap_error *error);

/* Fails, saying what the file is, if its first bytes are those of a known kind of non-trace. */
int kt_foreign_file_refuse(const uint8_t *start, size_t bytes, struct kutap_error *error);

#endif
