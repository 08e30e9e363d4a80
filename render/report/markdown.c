// SPDX-License-Identifier: MIT
/* The report as Markdown, with the tables that GitHub and GitLab understand. */
#include "report/document.h"

static void write_between(FILE *file, const char *before, const char *text, const char *after)
{
	fputs(before, file);
	kr_write_markdown(file, text);
	fputs(after, file);
}

static void write_row(FILE *file, const struct kr_element *row)
{
	write_between(file, row->indented ? "| ↳ " : "| ", row->texts[0], " |");
	for (int i = 1; i < row->text_count; i++)
		write_between(file, " ", row->texts[i], " |");
	if (row->kind == ELEMENT_TABLE_HEAD) {
		fputs("\n|---|", file);
		for (int i = 1; i < row->text_count; i++)
			fputs("--:|", file);
	}
	fputc('\n', file);
}

static void write_lead(FILE *file, const struct kr_element *lead)
{
	write_between(file, "> **", lead->texts[0], "**\n");
	for (int i = 1; i + 1 < lead->text_count; i += 2) {
		write_between(file, ">\n> **", lead->texts[i], ":** ");
		write_between(file, "", lead->texts[i + 1], "\n");
	}
}

void kr_write_report_markdown(const struct kutap_report *report, FILE *file)
{
	static const char *const openings[] = {
		[ELEMENT_TITLE] = "# ",	    [ELEMENT_SECTION] = "## ",
		[ELEMENT_HEADING] = "### ", [ELEMENT_PARAGRAPH] = "",
		[ELEMENT_ASIDE] = "",	    [ELEMENT_WARNING] = "> **Warning:** ",
	};

	for (size_t i = 0; i < report->count; i++) {
		const struct kr_element *element = &report->elements[i];

		if (i && element->kind != ELEMENT_TABLE_ROW)
			fputc('\n', file);
		switch (element->kind) {
		case ELEMENT_LEAD:
			write_lead(file, element);
			break;
		case ELEMENT_FINDING:
			write_between(file, "**", element->texts[0], ".** ");
			write_between(file, "", element->texts[1], "\n");
			break;
		case ELEMENT_COMMAND:
			/* Nothing is special within an indented line, but it must stay one line. */
			fputs("    ", file);
			kr_write_plain(file, element->texts[0]);
			fputc('\n', file);
			break;
		case ELEMENT_PICTURE:
			write_between(file, "![", element->texts[0], "]");
			fprintf(file, "(%s)\n", element->texts[1]);
			break;
		case ELEMENT_TABLE_HEAD:
		case ELEMENT_TABLE_ROW:
			write_row(file, element);
			break;
		default:
			write_between(file, openings[element->kind], element->texts[0], "\n");
		}
	}
}
