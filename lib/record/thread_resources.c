// SPDX-License-Identifier: MIT
/* Notes the files and sockets of the calls that threads are asleep in, since those may never end. */
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/util.h"
#include "format/thread_states.h"
#include "record/recorder.h"

/* The list takes at most this many bytes, and this fraction of a file's limit. */
#define MAX_BYTES (UINT64_C(4) << 20)
#define FILE_SHARE 64
/* About what each takes besides its text, in memory and in the file. */
#define ITEM_BYTES 32

int kt_resource_list_add(struct kt_resource_list *list, const struct kutap_description *description)
{
	char text[KT_THREAD_RESOURCE_BYTES], *copy;
	size_t bytes;

	kt_thread_resource_format(list->ticks, description, text);
	bytes = strlen(text) + ITEM_BYTES;
	if (bytes > list->room_bytes)
		return 0;
	if (!kt_reserve(list->items, list->capacity, list->count + 1) || !(copy = strdup(text)))
		return -ENOMEM;
	list->room_bytes -= bytes;
	list->items[list->count++] = (struct kt_resource_item){ description->tid, copy };
	return 0;
}

int kt_resource_list_make(struct kutap_recorder *recorder, struct kt_resource_list *list,
			  uint64_t max_file_bytes, struct kutap_error *error)
{
	struct kt_source *source = recorder->source;

	kt_resource_list_free(list);
	if (!recorder->running || !source->operations->list_resources)
		return 0;
	list->room_bytes = MIN(max_file_bytes / FILE_SHARE, MAX_BYTES);
	return source->operations->list_resources(source, list, error);
}

int kt_resource_list_put(const struct kt_resource_list *list, const struct kt_name_sink *sink,
			 struct kutap_error *error)
{
	int err = 0;

	for (size_t i = 0; i < list->count && !err; i++)
		err = kt_put_name(sink, KT_NAME_THREAD_STATES, KT_THREAD_STATES_RESOURCES,
				  list->items[i].tid, list->items[i].text, error);
	return err;
}

void kt_resource_list_free(struct kt_resource_list *list)
{
	for (size_t i = 0; i < list->count; i++)
		free(list->items[i].text);
	free(list->items);
	*list = (struct kt_resource_list){ 0 };
}
