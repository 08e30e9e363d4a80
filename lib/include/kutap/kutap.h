/* SPDX-License-Identifier: MIT */
/* All of libkutap. base.h states the rules that every call follows. */
#ifndef KUTAP_KUTAP_H
#define KUTAP_KUTAP_H

#include <kutap/aliases.h>
#include <kutap/analysis.h>
#include <kutap/base.h>
#include <kutap/causes.h>
#include <kutap/containers.h>
#include <kutap/cursor.h>
#include <kutap/diff.h>
#include <kutap/export.h>
#include <kutap/folder.h>
#include <kutap/losses.h>
#include <kutap/monitor.h>
#include <kutap/probe.h>
#include <kutap/profile.h>
#include <kutap/recorder.h>
#include <kutap/replay.h>
#include <kutap/requests.h>
#include <kutap/resource_uses.h>
#include <kutap/resources.h>
#include <kutap/stacks.h>
#include <kutap/symbolize.h>
#include <kutap/tables.h>
#include <kutap/trace.h>
#include <kutap/tracepoints.h>

#endif
