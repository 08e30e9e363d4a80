/* SPDX-License-Identifier: MIT */
/* The former names of the JSON writer, for the files that still use them. */
#include "base/json.h"

#define json_begin_object kt_json_begin_object
#define json_end_object kt_json_end_object
#define json_begin_array kt_json_begin_array
#define json_end_array kt_json_end_array
#define json_null kt_json_null
#define json_bool kt_json_bool
#define json_int kt_json_int
#define json_uint kt_json_uint
#define json_double kt_json_double
#define json_string kt_json_string
#define json_text kt_json_text
#define json_id kt_json_id
#define json_hex kt_json_hex
