// SPDX-License-Identifier: MIT
#include "report_file.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "message.h"

#define MARKDOWN_NAME "report.md"

const char *const report_formats[] = { "html", "pdf", "markdown", NULL };

static bool is_folder(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static int format_of_path(const char *path)
{
	const char *dot = strrchr(basename(path), '.');

	if (is_folder(path) || (!dot && strcmp(path, "-") != 0))
		return KUTAP_REPORT_MARKDOWN;
	for (int format = 0; dot && format < KUTAP_REPORT_MARKDOWN; format++)
		if (strcasecmp(dot + 1, report_formats[format]) == 0)
			return format;
	exit_misuse(
		"cannot tell a format from the name '%s'; end it in .html or .pdf, or in / for a folder of Markdown and PNGs, or give --format",
		path);
}

static int check_file(struct report_file *file, const char *path, struct kutap_picture *picture)
{
	return output_check_input(path, file->input_paths[0])
		       ?: output_check_input(path, file->input_paths[1]);
}

int report_file_prepare(struct report_file *file)
{
	if (!file->path || !*file->path)
		return misuse("missing the report's name, as in -o report.html");
	if (file->format < 0)
		file->format = format_of_path(file->path);
	if (file->format == KUTAP_REPORT_MARKDOWN && strcmp(file->path, "-") == 0)
		return misuse(
			"Markdown needs a folder for its pictures; name one, as in -o report/");
	return drawing_check_destination(file->path)
		       ?: check_file(file, file->path, NULL) ?: drawing_load();
}

/* Writes the picture, or without one the report itself. */
static int write_file(struct report_file *file, const char *path, struct kutap_picture *picture)
{
	struct kutap_error error;
	struct output output;
	struct stat status;
	int result;

	if (output_open(&output, path, PRIVATE_FILE_MODE))
		return STATUS_FAILURE;
	/* Under sudo files are the invoking user's, and so must be a folder made for them. */
	if (file->made_folder && fstat(output.fd, &status) == 0 && status.st_uid != geteuid() &&
	    lchown(file->path, status.st_uid, status.st_gid))
		warning("%s stays root's: %s", file->path, strerror(errno));
	file->made_folder = false;
	if (picture)
		result = drawing.picture_write(picture, KUTAP_PICTURE_PNG, output.fd, &error);
	else
		result = drawing.report_write(file->report, file->format, output.fd, &error);
	return output_finish(&output, result, &error);
}

/* Calls the function for each picture, and last for the text, which refers to them. */
static int for_each_file(struct report_file *file,
			 int (*act)(struct report_file *, const char *path, struct kutap_picture *))
{
	struct kutap_picture *picture;
	char path[PATH_MAX];
	size_t index = 0;
	int status;

	do {
		const char *name = MARKDOWN_NAME;

		picture = drawing.report_picture(file->report, index++, &name);
		if (snprintf(path, sizeof(path), "%s/%s", file->path, name) >= (int)sizeof(path))
			return fail("the name %s is too long; choose a shorter one", file->path);
		status = act(file, path, picture);
	} while (picture && !status);
	return status;
}

static int write_folder(struct report_file *file)
{
	file->made_folder = mkdir(file->path, PRIVATE_FOLDER_MODE) == 0;
	if (!file->made_folder && (errno != EEXIST || !is_folder(file->path)))
		return fail("cannot make the folder %s: %s; choose another name", file->path,
			    strerror(errno));
	return for_each_file(file, check_file) ?: for_each_file(file, write_file);
}

int report_file_write(struct report_file *file)
{
	int status = file->format == KUTAP_REPORT_MARKDOWN ? write_folder(file)
							   : write_file(file, file->path, NULL);

	drawing.report_close(file->report);
	return status;
}
