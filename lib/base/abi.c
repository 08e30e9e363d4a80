// SPDX-License-Identifier: MIT
#include "base/abi.h"

#include <string.h>

#include "base/error.h"

#define MAX_STRUCT_BYTES 4096

static int check_size(size_t size, struct kutap_error *error)
{
	if (size < sizeof(size_t) || size > MAX_STRUCT_BYTES)
		return kt_fail(error, -EINVAL,
			       "a struct's size member is %zu: set it to its sizeof", size);
	return 0;
}

void kt_struct_copy(void *to, size_t to_size, const void *from, size_t from_size)
{
	memcpy(to, from, to_size < from_size ? to_size : from_size);
	if (to_size > from_size)
		memset((char *)to + from_size, 0, to_size - from_size);
}

int kt_struct_import(void *ours, size_t our_size, const void *theirs, struct kutap_error *error)
{
	size_t size;
	int err;

	memset(ours, 0, our_size);
	if (!theirs)
		return 0;
	size = *(const size_t *)theirs;
	err = check_size(size, error);
	if (err)
		return err;
	for (size_t i = our_size; i < size; i++)
		if (((const char *)theirs)[i])
			return kt_too_new(error, "option");
	kt_struct_copy(ours, our_size, theirs, size);
	*(size_t *)ours = our_size;
	return 0;
}

int kt_struct_export(void *theirs, const void *ours, size_t our_size, struct kutap_error *error)
{
	size_t size;
	int err;

	if (!theirs)
		return 0;
	size = *(size_t *)theirs;
	err = check_size(size, error);
	if (err)
		return err;
	kt_struct_copy(theirs, size, ours, our_size);
	*(size_t *)theirs = size;
	return 0;
}
