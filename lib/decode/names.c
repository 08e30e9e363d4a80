// SPDX-License-Identifier: MIT
#include "decode/names.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/bytes.h"
#include "base/error.h"
#include "format/events.h"

static uint64_t name_hash(const struct kt_name *name)
{
	return kt_hash(name, offsetof(struct kt_name, text), 0);
}

static bool name_matches(const void *item, const void *key)
{
	return !memcmp(item, key, offsetof(struct kt_name, text));
}

static bool is_parsed(uint32_t kind, uint32_t scope)
{
	return kind == KT_NAME_CGROUP_STAT || kind == KT_NAME_THREAD_STATES ||
	       (kind == KT_NAME_TRACEPOINT && scope);
}

int kt_names_set(struct kt_names *names, uint32_t kind, uint32_t scope, uint64_t id,
		 const void *text, size_t bytes, struct kutap_error *error)
{
	struct kt_name key = { kind, scope, id };
	uint64_t hash = name_hash(&key);
	struct kt_name *name = kt_table_find(&names->table, hash, name_matches, &key);
	int err = is_parsed(kind, scope)
			  ? kt_strings_add_raw(&names->strings, text, bytes, &key.text, error)
			  : kt_strings_add(&names->strings, text, bytes, &key.text, error);

	if (err)
		return err;
	if (!name) {
		if (names->table.count >= KT_MAX_NAMES)
			return kt_too_many_names(error);
		name = kt_table_add_new(&names->table, hash, sizeof(*name));
		if (!name)
			return kt_no_memory(error);
	}
	if (name->text != key.text)
		names->cgroups_changed |=
			kind == KT_NAME_CGROUP || kind == KT_NAME_CONTAINER || kind == KT_NAME_POD;
	*name = key;
	return 0;
}

const char *kt_names_get(const struct kt_names *names, uint32_t kind, uint32_t scope, uint64_t id)
{
	struct kt_name key = { kind, scope, id };
	const struct kt_name *name =
		kt_table_find(&names->table, name_hash(&key), name_matches, &key);

	return name ? name->text : NULL;
}

bool kt_fact_numbers(const char *text, int64_t *numbers, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		char *end;

		numbers[i] = strtoll(text, &end, 10);
		if (end == text)
			return false;
		text = end;
	}
	return true;
}

int kt_names_parse(struct kt_names *names, const void *payload, size_t bytes,
		   struct kutap_error *error)
{
	struct kt_bytes in = { payload, bytes };
	int err = 0;

	while (in.left && !err) {
		uint32_t kind = kt_take_uint(&in, 4);
		uint32_t scope = kt_take_uint(&in, 4);
		uint64_t id = kt_take_uint(&in, 8);
		size_t length = kt_take_uint(&in, 4);
		const void *text = kt_take(&in, length);

		if (in.overrun)
			return -EBADMSG;
		err = kt_names_set(names, kind, scope, id, text, length, error);
	}
	return err;
}

static int intern(struct kt_names *names, const char *text, const char **interned,
		  struct kutap_error *error)
{
	return kt_strings_add_raw(&names->strings, text, SIZE_MAX / 2, interned, error);
}

/* What the trace leaves unnamed gets a prefix and its number. */
static int resolve_table(struct kt_names *names, uint32_t kind, uint32_t scope, const char *prefix,
			 const char **table, size_t count, struct kutap_error *error)
{
	int err = 0;

	for (size_t i = 0; i < count && !err; i++) {
		char numbered[48];

		table[i] = kt_names_get(names, kind, scope, i);
		if (table[i])
			continue;
		snprintf(numbered, sizeof(numbered), "%s_%zu", prefix, i);
		err = intern(names, numbered, &table[i], error);
	}
	return err;
}

int kt_names_resolve(struct kt_names *names, struct kutap_error *error)
{
	int err = resolve_table(names, KT_NAME_SYSCALL, 0, "syscall", names->slots,
				KUTAP_SLOT_COMPAT, error)
		?: resolve_table(names, KT_NAME_SYSCALL, 1, "syscall32",
				 names->slots + KUTAP_SLOT_COMPAT, KUTAP_SLOT_COMPAT, error)
		?: resolve_table(names, KT_NAME_TRAP, 0, "trap", names->traps, 256, error)
		?: resolve_table(names, KT_NAME_VECTOR, 0, "vector", names->vectors, 256, error)
		?: resolve_table(names, KT_NAME_SOFTIRQ, 0, "softirq", names->softirqs, KT_SOFTIRQS,
				 error)
		?: intern(names, "syscall_other", &names->slots[KUTAP_SLOT_OTHER], error)
		?: intern(names, "", &names->empty, error)
		?: intern(names, "irq", &names->unnamed_irq, error)
		?: intern(names, "softirq", &names->unnamed_softirq, error)
		?: intern(names, "hrtimer", &names->hrtimer, error)
		?: intern(names, "idle", &names->idle, error)
		?: intern(names, "sched", &names->sched, error)
		?: intern(names, "lost", &names->lost, error)
		?: intern(names, "unrecorded", &names->unrecorded, error);

	if (!err && !kt_names_get(names, KT_NAME_TRAP, 0, KT_PAGE_FAULT))
		err = intern(names, "page_fault", &names->traps[KT_PAGE_FAULT], error);
	for (uint32_t i = 0; !err && kutap_wait_reason_name(i); i++)
		err = intern(names, kutap_wait_reason_name(i), &names->wait_reasons[i], error);
	return err;
}

void kt_names_free(struct kt_names *names)
{
	kt_table_free(&names->table, free);
	kt_strings_free(&names->strings);
}
