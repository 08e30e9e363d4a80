// SPDX-License-Identifier: MIT
#include "record/stacks/locations.h"

#include <errno.h>
#include <signal.h>
#include <string.h>

#include "base/table.h"
#include "base/util.h"

#define MAX_UNNAMED (1 << 17)
/* More than a record in the file takes, beside its texts. */
#define RECORD_BYTES 64
#define KERNEL_PATH "[kernel]"

struct kt_unnamed {
	struct kt_unnamed *next;
	struct kt_locations *locations;
	struct kt_object *object; /* with a reference */
	uint64_t offset;
	uint32_t location;
	uint32_t file_object;
};

bool kt_locations_have_room(const struct kt_locations *locations, size_t bytes)
{
	return !locations->has_room || locations->has_room(locations->context, bytes);
}

static void append(struct kt_unnamed_list *list, struct kt_unnamed *unnamed)
{
	unnamed->next = NULL;
	*(list->first ? &list->last->next : &list->first) = unnamed;
	list->last = unnamed;
}

static void free_unnamed(struct kt_unnamed *unnamed)
{
	unnamed->locations->unnamed_count--;
	kt_object_put(unnamed->locations->symbolizer, unnamed->object);
	free(unnamed);
}

static int add_object(struct kt_locations *locations, const char *path, uint32_t flags,
		      uint64_t key)
{
	if (!kt_locations_have_room(locations, RECORD_BYTES + strlen(path)))
		return -EFBIG;
	return kt_stack_writer_object(locations->writer,
				      &(struct kt_stack_object){ .path = path, .flags = flags },
				      key, NULL);
}

static void put_name(struct kt_locations *locations, uint32_t location,
		     const struct kt_named *named)
{
	struct kt_stack_function functions[KT_MAX_INLINED];
	size_t bytes = 0;
	int module = 0;

	if (named->count == 1 && !*named->functions[0].name)
		return;
	for (size_t i = 0; i < named->count; i++) {
		const struct kt_function *function = &named->functions[i];

		functions[i] = (struct kt_stack_function){ function->name, function->source_file,
							   function->line };
		bytes += RECORD_BYTES + strlen(function->name) + strlen(function->source_file);
	}
	if (named->module && *named->module && strcmp(named->module, KERNEL_PATH) != 0)
		module = add_object(locations, named->module, KUTAP_FRAME_IN_KERNEL, 0);
	if (module >= 0 && kt_locations_have_room(locations, bytes))
		kt_stack_writer_name(locations->writer, location, module, functions, named->count,
				     NULL);
}

/* An object's `user` says that its build id is in the file. */
static void take_name(const struct kt_named *named, void *context)
{
	struct kt_unnamed *unnamed = context;
	struct kt_locations *locations = unnamed->locations;
	struct kt_object *object = unnamed->object;

	if (!object->user && named->build_id && *named->build_id &&
	    kt_locations_have_room(locations, RECORD_BYTES + KT_BUILD_ID_TEXT_BYTES) &&
	    !kt_stack_writer_build_id(locations->writer, unnamed->file_object, named->build_id,
				      NULL))
		object->user = locations;
	put_name(locations, unnamed->location, named);
	free_unnamed(unnamed);
}

static void queue(struct kt_locations *locations, struct kt_unnamed wanted)
{
	bool is_jit = wanted.object->source.kind == KT_OBJECT_JIT;
	struct kt_unnamed *unnamed;

	if (locations->unnamed_count >= MAX_UNNAMED || !(unnamed = malloc(sizeof(*unnamed))))
		return;
	*unnamed = wanted;
	unnamed->locations = locations;
	kt_object_hold(unnamed->object);
	append(is_jit ? &locations->deferred : &locations->due, unnamed);
	if (++locations->unnamed_count == MAX_UNNAMED / 2)
		kt_locations_undefer(locations, true);
}

/* Asking the source is far cheaper than reading all of /proc/kallsyms. */
static void name_kernel_location(struct kt_locations *locations, uint32_t location,
				 uint64_t address)
{
	struct kt_source *source = locations->source;
	struct kutap_ioc_name_address request = { address };
	int err = source->operations->name_address
			  ? source->operations->name_address(source, &request)
			  : -ENOTTY;

	if (!err) {
		char *module = request.name;
		struct kt_function function = { strsep(&module, " "), "" };

		put_name(locations, location, &(struct kt_named){ &function, 1, .module = module });
	}
	if (err != -ENOTTY)
		return;
	if (locations->kallsyms ||
	    !kt_object_get(locations->symbolizer, &(struct kt_object_source){ KT_OBJECT_KERNEL },
			   &locations->kallsyms))
		queue(locations, (struct kt_unnamed){ .object = locations->kallsyms,
						      .offset = address,
						      .location = location,
						      .file_object = locations->kernel });
}

int kt_locations_kernel(struct kt_locations *locations, uint64_t address)
{
	int id = locations->kernel ?: add_object(locations, KERNEL_PATH, KUTAP_FRAME_IN_KERNEL, 0);
	bool is_new = false;

	if (id < 0)
		return id;
	locations->kernel = id;
	id = kt_stack_writer_location(locations->writer, id, address, &is_new, NULL);
	if (id > 0 && is_new)
		name_kernel_location(locations, id, address);
	return id;
}

/* Not the object's id, which changes if it is put and got again. */
static uint64_t key_of(const struct kt_object_source *source)
{
	uint64_t key = kt_mix(kt_mix(kt_mix(0, source->device), source->inode), source->generation);

	return kt_mix(key, source->kind == KT_OBJECT_JIT ? source->pid : 0);
}

int kt_locations_user(struct kt_locations *locations, const struct kt_user_frame *frame)
{
	const struct kt_object_source *source = &frame->object->source;
	int object =
		add_object(locations, source->path,
			   source->kind == KT_OBJECT_JIT ? KUTAP_FRAME_JIT : 0, key_of(source));
	bool is_new = false;
	int id = object < 0 ? object
			    : kt_stack_writer_location(locations->writer, object, frame->offset,
						       &is_new, NULL);

	if (id > 0 && is_new)
		queue(locations, (struct kt_unnamed){ .object = frame->object,
						      .offset = frame->offset,
						      .location = id,
						      .file_object = object });
	return id;
}

bool kt_locations_ask(struct kt_locations *locations)
{
	struct kt_unnamed *unnamed;

	while ((unnamed = locations->due.first)) {
		int err = kt_symbolizer_name(locations->symbolizer, unnamed->object,
					     unnamed->offset, take_name, unnamed);

		if (err == -EAGAIN)
			return false;
		locations->due.first = unnamed->next;
		if (err)
			free_unnamed(unnamed);
	}
	return true;
}

void kt_locations_undefer(struct kt_locations *locations, bool all)
{
	struct kt_unnamed *unnamed = locations->deferred.first, *next;
	uint32_t checked_pid = 0;
	bool has_exited = false;

	locations->deferred.first = NULL;
	for (; unnamed; unnamed = next) {
		next = unnamed->next;
		if (!all && unnamed->object->source.pid != checked_pid) {
			checked_pid = unnamed->object->source.pid;
			has_exited = kill(checked_pid, 0) && errno == ESRCH;
		}
		append(all || has_exited ? &locations->due : &locations->deferred, unnamed);
	}
}

void kt_locations_clear(struct kt_locations *locations)
{
	kt_locations_undefer(locations, true);
	for (struct kt_unnamed *unnamed; (unnamed = locations->due.first);) {
		locations->due.first = unnamed->next;
		free_unnamed(unnamed);
	}
}
