// SPDX-License-Identifier: MIT
/* Offsets within the running kernel's structs, for kprobes, from its own description of them. */
#include <errno.h>
#include <fcntl.h>
#include <linux/btf.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/bytes.h"
#include "record/system.h"
#include "record/tracefs/hook_events.h"

/* Newer than some systems' headers. */
#define KIND_DECL_TAG 17
#define KIND_ENUM64 19

#define MAX_NESTING 8

struct btf {
	struct kt_bytes strings;
	const struct btf_type **types; /* by id, less one */
	size_t count;
	size_t capacity;
};

/* What follows a type's own three words: once, and for each of its items. */
static const struct {
	uint8_t once;
	uint8_t each;
} trailing_bytes[KIND_ENUM64 + 1] = {
	[BTF_KIND_INT] = { 4, 0 },     [BTF_KIND_ARRAY] = { 12, 0 },
	[BTF_KIND_STRUCT] = { 0, 12 }, [BTF_KIND_UNION] = { 0, 12 },
	[BTF_KIND_ENUM] = { 0, 8 },    [BTF_KIND_FUNC_PROTO] = { 0, 8 },
	[BTF_KIND_VAR] = { 4, 0 },     [BTF_KIND_DATASEC] = { 0, 12 },
	[KIND_DECL_TAG] = { 4, 0 },    [KIND_ENUM64] = { 0, 12 },
};

static bool is_named(const struct kt_bytes *strings, uint32_t offset, const char *name)
{
	return offset < strings->left && (char)strings->next[offset] == *name &&
	       strncmp((const char *)strings->next + offset, name, strings->left - offset) == 0;
}

static size_t kind_of(const struct btf_type *type)
{
	return (type->info >> 24) & 0x1f;
}

/* In bits, or -1. */
static long offset_within(const struct btf *btf, const struct btf_type *type, const char *name,
			  int depth)
{
	const struct btf_member *member = (const void *)(type + 1);

	if (depth > MAX_NESTING ||
	    (kind_of(type) != BTF_KIND_STRUCT && kind_of(type) != BTF_KIND_UNION))
		return -1;
	for (size_t i = 0; i < BTF_INFO_VLEN(type->info); i++, member++) {
		long inner = is_named(&btf->strings, member->name_off, name) ? 0 : -1;

		if (!member->name_off && member->type && member->type <= btf->count)
			inner = offset_within(btf, btf->types[member->type - 1], name, depth + 1);
		if (inner >= 0)
			return BTF_MEMBER_BIT_OFFSET(member->offset) + inner;
	}
	return -1;
}

/* Returns 0 or -ENOMEM. Whatever follows a type that it does not understand is left out. */
static int index_types(struct btf *btf, const uint8_t *data, size_t bytes)
{
	const struct btf_header *header = (const void *)data;
	const struct btf_type *type;
	struct kt_bytes types;

	if (bytes < sizeof(*header) || header->magic != BTF_MAGIC ||
	    (size_t)header->hdr_len + header->type_off + header->type_len > bytes ||
	    (size_t)header->hdr_len + header->str_off + header->str_len > bytes)
		return 0;
	data += header->hdr_len;
	types = (struct kt_bytes){ data + header->type_off, header->type_len };
	btf->strings = (struct kt_bytes){ data + header->str_off, header->str_len };
	while ((type = kt_take(&types, sizeof(*type)))) {
		size_t kind = kind_of(type);

		if (kind >= ARRAY_SIZE(trailing_bytes) ||
		    !kt_take(&types, trailing_bytes[kind].once +
					     trailing_bytes[kind].each * BTF_INFO_VLEN(type->info)))
			break;
		if (btf->count == btf->capacity &&
		    !kt_reserve(btf->types, btf->capacity, btf->count + 1))
			return -ENOMEM;
		btf->types[btf->count++] = type;
	}
	return 0;
}

static void search(const struct btf *btf, struct kt_member *members, size_t count)
{
	for (size_t id = 0; id < btf->count; id++) {
		const struct btf_type *type = btf->types[id];

		for (size_t i = 0; kind_of(type) == BTF_KIND_STRUCT && i < count; i++) {
			long bits;

			if (members[i].offset >= 0 ||
			    !is_named(&btf->strings, type->name_off, members[i].type))
				continue;
			bits = offset_within(btf, type, members[i].name, 0);
			if (bits >= 0) {
				members[i].offset = bits / 8;
				members[i].bit = bits % 8;
			}
		}
	}
}

int kt_btf_find_members(struct kt_member *members, size_t count)
{
	int fd = open("/sys/kernel/btf/vmlinux", O_RDONLY | O_CLOEXEC);
	struct stat status;
	uint8_t *data = fd >= 0 && !fstat(fd, &status) ? malloc(status.st_size) : NULL;
	int failure = !data && errno == ENOMEM ? -ENOMEM : -ENOENT;
	size_t bytes = 0, found = 0;
	struct btf btf = { 0 };
	ssize_t more;

	while (data && (more = read(fd, data + bytes, status.st_size - bytes)) > 0)
		bytes += more;
	kt_close_if_open(fd);
	for (size_t i = 0; i < count; i++)
		members[i].offset = -1;
	if (index_types(&btf, data, bytes))
		failure = -ENOMEM;
	else
		search(&btf, members, count);
	free(btf.types);
	free(data);
	for (size_t i = 0; i < count; i++)
		found += members[i].offset >= 0;
	return found == count ? 0 : failure;
}
