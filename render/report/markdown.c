// SPDX-License-Identifier: MIT
/* The report as Markdown, with the tables that GitHub and GitLab understand. */
#include "report/document.h"

static void write_between(FILE *file, const char *before, const char *text, const char *after)
{
	fputs(before, file);
	kr_write_markdown(file, text);
	fputs(after, file);
}

static void write_row(FILE *file, const struct kr_passage *row)
{
	write_between(file, row->indented ? "| ↳ " : "| ", row->texts[0], " |");
	for (int i = 1; i < row->text_count; i++)
		write_between(file, " ", row->texts[i], " |");
	if (row->kind == PASSAGE_TABLE_HEAD) {
		fputs("\n|---|", file);
		for (int i = 1; i < row->text_count; i++)
			fputs("--:|", file);
	}
	fputc('\n', file);
}

/* Nothing is special within an indented line, but it must stay one line. */
static void write_command(FILE *file, const char *text)
{
	fputs("    ", file);
	kr_write_plain(file, text);
	fputc('\n', file);
}

void kr_write_report_markdown(const struct kutap_report *report, FILE *file)
{
	static const char *const openings[] = {
		[PASSAGE_TITLE] = "# ",	    [PASSAGE_SECTION] = "## ",
		[PASSAGE_HEADING] = "### ", [PASSAGE_PARAGRAPH] = "",
		[PASSAGE_ASIDE] = "",	    [PASSAGE_WARNING] = "> **Warning:** ",
	};

	for (size_t i = 0; i < report->count; i++) {
		const struct kr_passage *passage = &report->passages[i];

		if (i && passage->kind != PASSAGE_TABLE_ROW)
			fputc('\n', file);
		switch (passage->kind) {
		case PASSAGE_FINDING:
			write_between(file, "**", passage->texts[0], ".** ");
			write_between(file, "", passage->texts[1], "\n");
			break;
		case PASSAGE_COMMAND:
			write_command(file, passage->texts[0]);
			break;
		case PASSAGE_PICTURE:
			write_between(file, "![", passage->texts[0], "]");
			fprintf(file, "(%s)\n", passage->texts[1]);
			break;
		case PASSAGE_TABLE_HEAD:
		case PASSAGE_TABLE_ROW:
			write_row(file, passage);
			break;
		default:
			write_between(file, openings[passage->kind], passage->texts[0], "\n");
		}
	}
}
