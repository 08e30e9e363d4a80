// SPDX-License-Identifier: MIT
#include "format/event_table.h"

#include "base/util.h"

const struct kt_event_type kt_event_types[] = {
	[KUTAP_EVENT_SYSCALL_ENTER] = { "syscall_enter" },
	[KUTAP_EVENT_SYSCALL_EXIT] = { "syscall_exit" },
	[KUTAP_EVENT_FAULT_ENTER] = { "fault_enter" },
	[KUTAP_EVENT_FAULT_EXIT] = { "fault_exit" },
	[KUTAP_EVENT_IRQ_ENTER] = { "irq_enter" },
	[KUTAP_EVENT_IRQ_EXIT] = { "irq_exit" },
	[KUTAP_EVENT_SOFTIRQ_ENTER] = { "softirq_enter" },
	[KUTAP_EVENT_SOFTIRQ_EXIT] = { "softirq_exit" },
	[KUTAP_EVENT_SCHED_ENTER] = { "sched_enter" },
	[KUTAP_EVENT_SCHED_EXIT] = { "sched_exit" },
	[KUTAP_EVENT_SWITCH] = { "switch" },
	[KUTAP_EVENT_WAKEUP] = { "wakeup" },
	[KUTAP_EVENT_MIGRATE] = { "migrate" },
	[KUTAP_EVENT_FORK] = { "fork" },
	[KUTAP_EVENT_RENAME] = { "rename" },
	[KUTAP_EVENT_EXEC] = { "exec" },
	[KUTAP_EVENT_EXIT] = { "exit" },
	[KUTAP_EVENT_IDLE_ENTER] = { "idle_enter" },
	[KUTAP_EVENT_IDLE_EXIT] = { "idle_exit" },
	[KUTAP_EVENT_LOST] = { "lost" },
	[KUTAP_EVENT_MARK] = { "mark" },
	[KUTAP_EVENT_RPC] = { "rpc" },
	[KUTAP_EVENT_LOCK] = { "lock" },
	[KUTAP_EVENT_QUEUE] = { "queue" },
	[KUTAP_EVENT_MESSAGE] = { "message" },
	[KUTAP_EVENT_PACKET] = { "packet" },
	[KUTAP_EVENT_IPI] = { "ipi" },
	[KUTAP_EVENT_FREQUENCY] = { "frequency",
				    KUTAP_RECORD_FREQUENCY,
				    KT_MEMBER_CODE,
				    { KT_MEMBER_VALUE32 } },
	[KUTAP_EVENT_SAMPLE] = { "sample" },
	[KUTAP_EVENT_FUTEX] = { "futex", KUTAP_RECORD_FUTEX, KT_MEMBER_CODE, { KT_MEMBER_DETAIL } },
	[KUTAP_EVENT_RECLAIM_ENTER] = { "reclaim_enter" },
	[KUTAP_EVENT_RECLAIM_EXIT] = { "reclaim_exit" },
	[KUTAP_EVENT_THROTTLE] = { "throttle",
				   KUTAP_RECORD_THROTTLE,
				   KT_MEMBER_CODE,
				   { KT_MEMBER_DETAIL, KT_MEMBER_VALUE } },
	[KUTAP_EVENT_UNTHROTTLE] = { "unthrottle",
				     KUTAP_RECORD_UNTHROTTLE,
				     KT_MEMBER_CODE,
				     { KT_MEMBER_DETAIL, KT_MEMBER_VALUE } },
	[KUTAP_EVENT_STEAL] = { "steal" },
	[KUTAP_EVENT_TRACEPOINT] = { "tracepoint" },
	[KUTAP_EVENT_COUNTER] = { "counter" },
	[KUTAP_EVENT_FREEZE] = { "freeze",
				 KUTAP_RECORD_FREEZE,
				 KT_MEMBER_NONE,
				 { KT_MEMBER_DETAIL } },
	[KUTAP_EVENT_FROZEN] = { "frozen", KUTAP_RECORD_FROZEN },
	[KUTAP_EVENT_SOCKET] = { "socket" },
	[KUTAP_EVENT_RESOURCE] = { "resource" },
	[KUTAP_EVENT_BLOCK_QUEUE] = { "block_queue",
				      KUTAP_RECORD_BLOCK_QUEUE,
				      KT_MEMBER_CODE,
				      { KT_MEMBER_DETAIL, KT_MEMBER_VALUE32, KT_MEMBER_WRITE } },
	[KUTAP_EVENT_BLOCK_ISSUE] = { "block_issue",
				      KUTAP_RECORD_BLOCK_ISSUE,
				      KT_MEMBER_CODE,
				      { KT_MEMBER_DETAIL, KT_MEMBER_VALUE32 } },
	[KUTAP_EVENT_BLOCK_COMPLETE] = { "block_complete",
					 KUTAP_RECORD_BLOCK_COMPLETE,
					 KT_MEMBER_CODE,
					 { KT_MEMBER_DETAIL, KT_MEMBER_VALUE32 } },
	[KUTAP_EVENT_DIRTY] = { "dirty",
				KUTAP_RECORD_DIRTY,
				KT_MEMBER_CODE,
				{ KT_MEMBER_VALUE32 } },
	[KUTAP_EVENT_DIRTY_THROTTLE] = { "dirty_throttle",
					 KUTAP_RECORD_DIRTY_THROTTLE,
					 KT_MEMBER_NONE,
					 { KT_MEMBER_VALUE32 } },
	[KUTAP_EVENT_MEMORY_HIGH] = { "memory_high",
				      KUTAP_RECORD_MEMORY_HIGH,
				      KT_MEMBER_CODE,
				      { KT_MEMBER_DETAIL } },
	[KUTAP_EVENT_RECLAIM_LIMIT] = { "reclaim_limit",
					KUTAP_RECORD_RECLAIM_LIMIT,
					KT_MEMBER_CODE,
					{ KT_MEMBER_DETAIL } },
	[KUTAP_EVENT_KERNEL_LOCK] = { "kernel_lock" },
	[KUTAP_EVENT_SIGNAL] = { "signal",
				 KUTAP_RECORD_SIGNAL,
				 KT_MEMBER_CODE,
				 { KT_MEMBER_VALUE32 } },
	[KUTAP_EVENT_CALL] = { "call" },
};

_Static_assert(ARRAY_SIZE(kt_event_types) <= KT_EVENT_STATE, "the internal types come after these");

const char *kutap_event_type_name(uint32_t type)
{
	return type < ARRAY_SIZE(kt_event_types) ? kt_event_types[type].name : NULL;
}

const struct kt_event_type *kt_plain_event(uint32_t type)
{
	if (type < ARRAY_SIZE(kt_event_types) && kt_event_types[type].record)
		return &kt_event_types[type];
	return NULL;
}

const struct kt_event_type *kt_plain_event_of_record(uint8_t record)
{
	/* Backwards, because the plain events are the last rows. */
	for (size_t type = ARRAY_SIZE(kt_event_types); record && type--;)
		if (kt_event_types[type].record == record)
			return &kt_event_types[type];
	return NULL;
}
