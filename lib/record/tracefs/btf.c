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
	return offset < strings->left &&
	       strncmp((const char *)strings->next + offset, name, strings->left - offset) == 0;
}

static void search_struct(const struct btf_type *type, const struct kt_bytes *strings,
			  struct kt_member *wanted)
{
	const struct btf_member *members = (const void *)(type + 1);

	if (wanted->offset >= 0 || !is_named(strings, type->name_off, wanted->type))
		return;
	for (size_t i = 0; i < BTF_INFO_VLEN(type->info); i++)
		if (is_named(strings, members[i].name_off, wanted->name))
			wanted->offset = BTF_MEMBER_BIT_OFFSET(members[i].offset) / 8;
}

static void search(const uint8_t *data, size_t bytes, struct kt_member *members, size_t count)
{
	const struct btf_header *header = (const void *)data;
	struct kt_bytes types, strings;
	const struct btf_type *type;

	if (bytes < sizeof(*header) || header->magic != BTF_MAGIC ||
	    (size_t)header->hdr_len + header->type_off + header->type_len > bytes ||
	    (size_t)header->hdr_len + header->str_off + header->str_len > bytes)
		return;
	types = (struct kt_bytes){ data + header->hdr_len + header->type_off, header->type_len };
	strings = (struct kt_bytes){ data + header->hdr_len + header->str_off, header->str_len };
	while ((type = kt_take(&types, sizeof(*type)))) {
		size_t kind = (type->info >> 24) & 0x1f;

		if (kind >= ARRAY_SIZE(trailing_bytes) ||
		    !kt_take(&types, trailing_bytes[kind].once +
					     trailing_bytes[kind].each * BTF_INFO_VLEN(type->info)))
			return;
		for (size_t i = 0; kind == BTF_KIND_STRUCT && i < count; i++)
			search_struct(type, &strings, &members[i]);
	}
}

int kt_btf_find_members(struct kt_member *members, size_t count)
{
	int fd = open("/sys/kernel/btf/vmlinux", O_RDONLY | O_CLOEXEC);
	struct stat status;
	uint8_t *data = fd >= 0 && !fstat(fd, &status) ? malloc(status.st_size) : NULL;
	int failure = !data && errno == ENOMEM ? -ENOMEM : -ENOENT;
	size_t bytes = 0, found = 0;
	ssize_t more;

	while (data && (more = read(fd, data + bytes, status.st_size - bytes)) > 0)
		bytes += more;
	kt_close_if_open(fd);
	for (size_t i = 0; i < count; i++)
		members[i].offset = -1;
	search(data, bytes, members, count);
	free(data);
	for (size_t i = 0; i < count; i++)
		found += members[i].offset >= 0;
	return found == count ? 0 : failure;
}
