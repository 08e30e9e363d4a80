// SPDX-License-Identifier: MIT
/* SQLite needs a path and must seek, so the database is made in TMPDIR and then copied out. */
#include "sqlite.h"

#include <errno.h>
#include <sqlite3.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define MAX_TABLES 64
#define COPY_BYTES 65536
#define STOPPED 1

struct database {
	sqlite3 *handle;
	sqlite3_stmt *inserts[MAX_TABLES];
	const char *folder;
	uint64_t tables;
};

static const struct {
	enum kutap_export_table table;
	const char *statement;
} indexes[] = {
	{ KUTAP_ROWS_THREADS, "CREATE INDEX threads_by_tid ON threads (tid)" },
	{ KUTAP_ROWS_REQUESTS, "CREATE INDEX requests_by_id ON requests (id)" },
	{ KUTAP_ROWS_CAUSES, "CREATE INDEX causes_by_request ON causes (request_id)" },
	{ KUTAP_ROWS_STACKS, "CREATE INDEX stacks_by_id ON stacks (id, depth)" },
};

/* Those that return an int give SQLite's result. */
static int execute(const struct database *database, const char *statements)
{
	return sqlite3_exec(database->handle, statements, NULL, NULL, NULL);
}

static int create_table(struct database *database, uint32_t table)
{
	sqlite3_str *create = sqlite3_str_new(NULL), *insert = sqlite3_str_new(NULL);
	const struct kutap_column *column;
	char *create_text, *insert_text;
	int result;

	sqlite3_str_appendf(create, "CREATE TABLE %s (", kutap_export_table_name(table));
	sqlite3_str_appendf(insert, "INSERT INTO %s VALUES (", kutap_export_table_name(table));
	for (size_t i = 0; (column = kutap_export_column(table, i)); i++) {
		sqlite3_str_appendf(create, "%s\"%w\" %s", i ? ", " : "", column->name,
				    column->type <= KUTAP_COLUMN_TIME ? "TEXT" : "INTEGER");
		sqlite3_str_appendall(insert, i ? ", ?" : "?");
	}
	sqlite3_str_appendall(create, ")");
	sqlite3_str_appendall(insert, ")");
	create_text = check_allocation(sqlite3_str_finish(create));
	insert_text = check_allocation(sqlite3_str_finish(insert));
	result = execute(database, create_text)
			 ?: sqlite3_prepare_v2(database->handle, insert_text, -1,
					       &database->inserts[table], NULL);
	sqlite3_free(create_text);
	sqlite3_free(insert_text);
	return result;
}

static int insert_row(uint32_t table, const struct kutap_cell *cells, size_t count, void *context)
{
	sqlite3_stmt *insert = ((struct database *)context)->inserts[table];
	int result = SQLITE_OK;

	for (int i = 0; i < (int)count && !result; i++)
		result = cells[i].text	       ? sqlite3_bind_text(insert, i + 1, cells[i].text, -1,
								   SQLITE_STATIC)
			 : cells[i].has_number ? sqlite3_bind_int64(insert, i + 1, cells[i].number)
					       : sqlite3_bind_null(insert, i + 1);
	return result || sqlite3_step(insert) != SQLITE_DONE || sqlite3_reset(insert) ? STOPPED : 0;
}

static int begin(struct database *database)
{
	int result =
		execute(database, "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN");

	for (uint32_t table = 0; !result && kutap_export_table_name(table); table++)
		if (database->tables & KUTAP_BIT(table))
			result = create_table(database, table);
	return result;
}

static int commit(const struct database *database)
{
	int result = SQLITE_OK;

	for (size_t i = 0; !result && i < ARRAY_SIZE(indexes); i++)
		if (database->tables & KUTAP_BIT(indexes[i].table))
			result = execute(database, indexes[i].statement);
	return result ?: execute(database, "COMMIT");
}

static int cannot_build(const struct database *database)
{
	int code = sqlite3_errcode(database->handle);

	return fail("cannot build the database in %s (TMPDIR): %s%s", database->folder,
		    sqlite3_errmsg(database->handle),
		    code == SQLITE_FULL || code == SQLITE_IOERR
			    ? "; set TMPDIR to a folder with more room, or select less"
			    : "");
}

/* The rest return an exit status. */
static int fill(struct database *database, struct kutap_trace *trace,
		const struct kutap_export_options *options)
{
	struct kutap_error error;
	int result;

	if (begin(database))
		return cannot_build(database);
	result = kutap_rows_visit(trace, options, database->tables, insert_row, database, &error);
	if (result < 0)
		return fail_with(&error);
	return result || commit(database) ? cannot_build(database) : STATUS_OK;
}

static int copy_out(int fd, struct output *output)
{
	static char buffer[COPY_BYTES];
	ssize_t bytes;

	while ((bytes = read(fd, buffer, sizeof(buffer))) > 0)
		if (output_write(output, buffer, bytes))
			return STATUS_FAILURE;
	return bytes ? fail("cannot read the database back: %s", strerror(errno)) : STATUS_OK;
}

static int write_database(struct database *database, struct kutap_trace *trace,
			  const struct kutap_export_options *options, struct output *output)
{
	char path[PATH_MAX];
	int fd, result, status;

	/* A relative path could be taken for a URI. */
	snprintf(path, sizeof(path), "%s%s/kutap-XXXXXX", *database->folder == '/' ? "" : "./",
		 database->folder);
	fd = mkstemp(path);
	if (fd < 0)
		return fail("cannot make a temporary file in %s (TMPDIR): %s", database->folder,
			    strerror(errno));
	result = sqlite3_open_v2(path, &database->handle,
				 SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL);
	/* Without a journal it needs no name, so nothing is left behind however the program ends. */
	unlink(path);
	status = result ? cannot_build(database) : fill(database, trace, options);
	for (size_t i = 0; i < MAX_TABLES; i++)
		sqlite3_finalize(database->inserts[i]);
	sqlite3_close(database->handle);
	status = status ?: copy_out(fd, output);
	close(fd);
	return status;
}

int export_sqlite(struct kutap_trace *trace, const struct kutap_export_options *options,
		  uint64_t tables, struct output *output)
{
	struct database database = { .folder = secure_getenv("TMPDIR") ?: "/tmp",
				     .tables = tables };
	int status;

	for (uint32_t table = 0; !tables && kutap_export_table_name(table); table++)
		database.tables |= KUTAP_BIT(table);
	status = write_database(&database, trace, options, output);
	if (!status)
		return output_commit(output);
	output_discard(output);
	return status;
}
