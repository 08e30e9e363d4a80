/* SPDX-License-Identifier: MIT */
/* A request, as every output gives it. */
#ifndef KT_PRESENT_REQUEST_H
#define KT_PRESENT_REQUEST_H

#include <kutap/requests.h>

#include "base/json.h"

/* Adds its members to the object that is open. */
void kt_json_request_members(struct json *json, const struct kutap_request *request);

#endif
