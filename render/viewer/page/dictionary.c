// SPDX-License-Identifier: MIT
#include <stdlib.h>
#include <string.h>

#include "viewer/page/page.h"

struct probe {
	const void *key;
	size_t bytes;
};

static bool has_key(const void *item, const void *wanted)
{
	const struct kr_entry *entry = item;
	const struct probe *probe = wanted;

	return entry->key_bytes == probe->bytes && !memcmp(entry->key, probe->key, probe->bytes);
}

struct kr_entry *kr_dictionary_find(const struct kr_dictionary *dictionary, const void *key,
				    size_t bytes)
{
	return kt_table_find(&dictionary->table, kt_hash(key, bytes, 0), has_key,
			     &(struct probe){ key, bytes });
}

struct kr_entry *kr_dictionary_enter(struct kr_dictionary *dictionary, const void *key,
				     size_t bytes)
{
	struct kr_entry *entry = kr_dictionary_find(dictionary, key, bytes);

	if (entry)
		return entry;
	if (!kt_reserve(dictionary->entries, dictionary->capacity, dictionary->count + 1))
		return NULL;
	entry = malloc(sizeof(*entry) + bytes);
	if (!entry || !kt_table_add(&dictionary->table, kt_hash(key, bytes, 0), entry)) {
		free(entry);
		return NULL;
	}
	*entry = (struct kr_entry){ dictionary->count, bytes };
	memcpy(entry->key, key, bytes);
	dictionary->entries[dictionary->count++] = entry;
	return entry;
}

void kr_dictionary_free(struct kr_dictionary *dictionary)
{
	kt_table_free(&dictionary->table, free);
	free(dictionary->entries);
}

static const struct kr_entry *enter(struct kr_page *page, struct kr_dictionary *dictionary,
				    const void *key, size_t bytes)
{
	const struct kr_entry *entry = kr_dictionary_enter(dictionary, key, bytes);

	page->out_of_memory |= !entry;
	return entry;
}

uint32_t kr_page_thread(struct kr_page *page, const struct kr_panel *panel,
			const struct kutap_thread *thread)
{
	static const struct kutap_thread unknown = { .name = "idle", .process_name = "idle" };
	struct kr_hosted_key key = { .rpc_id = 0, .panel = panel };
	const struct kr_entry *entry;

	key.thread = thread ?: &unknown;
	entry = enter(page, &page->threads, &key, sizeof(key));
	return entry ? entry->number : 0;
}

uint32_t kr_page_word(struct kr_page *page, const char *text)
{
	const struct kr_entry *entry = enter(page, &page->words, text, strlen(text) + 1);

	return entry ? entry->number : 0;
}

const char *kr_page_text(struct kr_page *page, const char *text)
{
	const struct kr_entry *entry = enter(page, &page->texts, text, strlen(text) + 1);

	return entry ? entry->key : "";
}
