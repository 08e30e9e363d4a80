// SPDX-License-Identifier: MIT
/* Lays one interval out, for any size of terminal. Nothing is told by colour alone. */
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "top.h"

#define MARK_COLUMNS 2
#define NUMBER_COLUMNS 9
#define OPEN_COLUMNS 6
#define CAUSE_COLUMNS 10
#define GAP "  "
#define MIN_NAME_COLUMNS 12
/* A narrower screen loses these columns of the services, or both of a delay's numbers. */
#define COLUMNS_FOR_MEDIAN 50
#define COLUMNS_FOR_CAUSE 72
/* A lower screen has room only for the tables. */
#define ROWS_FOR_CPUS 14
#define CPU_LINES 3
#define CPU_CELL_COLUMNS 9
#define LABEL_COLUMNS 8
#define SHOWN_PROCESSES 4
/* A request this long, and this many times the median, rules out an all-clear. */
#define NOTABLE_NS (100 * NS_PER_MS)
#define NOTABLE_RATIO 20
/* Without a limit on the height, this many are shown. */
#define PRINTED_DELAYS 20
#define NOTABLE_PERCENT 1

static double percent_of(int64_t part_ns, int64_t whole_ns)
{
	return whole_ns > 0 ? 100 * (double)part_ns / (double)whole_ns : 0;
}

static void draw_title(struct canvas *canvas, const struct kutap_summary *summary,
		       const struct view *view, const char *state)
{
	time_t seconds = summary->end_unix_ns / NS_PER_S + summary->utc_offset_s;
	char line[LINE_BYTES] = "";
	struct tm parts;

	if (summary->end_unix_ns && gmtime_r(&seconds, &parts))
		strftime(line, sizeof(line), "%H:%M:%S", &parts);
	else
		append_text(line, "%s", OFFSET_TEXT(summary->start_ns + summary->dur_ns));
	append_text(line, ", the last %s", DURATION_TEXT(summary->dur_ns));
	if (*summary->host)
		append_text(line, " of %s", summary->host);
	append_text(line, ", by %s, sorted by %s", grouping_names[view->grouping],
		    order_names[view->order]);
	canvas->style = STYLE_STRONG;
	if (*state)
		canvas_text(canvas, PHRASE("[%s] ", state));
	if (*view->filter)
		canvas_text(canvas, PHRASE("[only '%s'] ", view->filter));
	canvas->style = STYLE_PLAIN;
	canvas_text(canvas, line);
	canvas_end_line(canvas);
}

static void draw_losses(struct canvas *canvas, const struct kutap_summary *summary)
{
	double percent = percent_of(summary_lost_ns(summary), summary->dur_ns) /
			 (double)MAX(summary->cpu_count, 1);
	char line[LINE_BYTES] = "LOST: ";

	if (!summary->lost_events && percent < NOTABLE_PERCENT)
		return;
	append_text(line, "%s of the CPUs' time", PERCENT_TEXT(percent, 100));
	if (summary->lost_events)
		append_text(line, ", with %s events", COUNT_TEXT(summary->lost_events));
	append_text(line, ", so the figures are too low.");
	canvas->style = STYLE_ALERT;
	canvas_paragraph(canvas, line, MARK_COLUMNS, 2);
}

/* A cell for each CPU if they fit, and otherwise a digit for its tenths. */
static void draw_each_cpu(struct canvas *canvas, const struct kutap_summary *summary)
{
	size_t room = MAX(canvas->columns - LABEL_COLUMNS, CPU_CELL_COLUMNS);
	bool has_cells = summary->cpu_count <= room / CPU_CELL_COLUMNS * CPU_LINES;
	size_t per_line = has_cells ? room / CPU_CELL_COLUMNS : room;

	for (size_t i = 0; i < MIN(summary->cpu_count, per_line * CPU_LINES); i++) {
		const struct kutap_cpu_use *cpu = summary->cpus[i];
		double percent = percent_of(cpu->busy_ns, cpu->busy_ns + cpu->idle_ns);
		bool is_unseen = cpu->lost_ns > summary->dur_ns / 2;

		if (i % per_line == 0)
			canvas_left(canvas, has_cells ? "" : PHRASE("%4u+", cpu->cpu),
				    LABEL_COLUMNS);
		if (has_cells && is_unseen)
			canvas_left(canvas, PHRASE("%u:lost", cpu->cpu), CPU_CELL_COLUMNS);
		else if (has_cells)
			canvas_left(canvas, PHRASE("%u:%.0f%%", cpu->cpu, percent),
				    CPU_CELL_COLUMNS);
		else
			canvas_text(canvas,
				    PHRASE("%c", is_unseen
							 ? '?'
							 : ".123456789#"[(int)(percent + 5) / 10]));
		if ((i + 1) % per_line == 0 || i + 1 == summary->cpu_count)
			canvas_end_line(canvas);
	}
}

static void draw_cpus(struct canvas *canvas, const struct kutap_summary *summary)
{
	double seen_ns = 0, busy_ns = 0, interrupt_ns = 0, steal_ns = 0;
	char line[LINE_BYTES] = "";

	for (size_t i = 0; i < summary->cpu_count; i++) {
		const struct kutap_cpu_use *cpu = summary->cpus[i];

		seen_ns += (double)cpu->busy_ns + (double)cpu->idle_ns;
		busy_ns += (double)cpu->busy_ns;
		interrupt_ns += (double)cpu->interrupt_ns;
		steal_ns += (double)cpu->steal_ns;
	}
	canvas_left(canvas, "CPUs", LABEL_COLUMNS);
	canvas_text(canvas,
		    PHRASE("%s of %zu busy, %s in interrupts, %s stolen",
			   PERCENT_TEXT(busy_ns, seen_ns), summary->cpu_count,
			   PERCENT_TEXT(interrupt_ns, seen_ns), PERCENT_TEXT(steal_ns, seen_ns)));
	canvas_end_line(canvas);
	draw_each_cpu(canvas, summary);
	for (size_t i = 0; i < MIN(summary->process_count, SHOWN_PROCESSES); i++) {
		const struct kutap_process *process = summary->processes[i];
		const char *item =
			PHRASE("%s%s %s", i ? ", " : "",
			       process_label(process, BY_PROCESS, (char[NAME_BYTES]){ 0 }),
			       PERCENT_TEXT((double)process->cpu_ns, (double)summary->dur_ns));

		if (i && LABEL_COLUMNS + canvas_width(line) + canvas_width(item) > canvas->columns)
			break;
		append_text(line, "%s", item);
	}
	canvas_left(canvas, "Busiest", LABEL_COLUMNS);
	canvas_text(canvas, line);
	canvas_end_line(canvas);
}

static const char *describe_calm(const struct rows *rows, const struct view *view,
				 char line[LINE_BYTES])
{
	const struct kutap_service_summary *waiting = NULL, *uneven = NULL;

	for (size_t i = 0; i < rows->service_count; i++) {
		const struct kutap_service_summary *service = rows->services[i];

		if (service->oldest_open_ns > (waiting ? waiting->oldest_open_ns : 0))
			waiting = service;
		if (service->max_ns > (uneven ? uneven->max_ns : NOTABLE_NS) &&
		    service->max_ns / NOTABLE_RATIO > service->p50_ns)
			uneven = service;
	}
	if (waiting)
		return format_phrase(line, "A request to %s has had no reply for %s%s",
				     waiting->name, DURATION_TEXT(waiting->oldest_open_ns),
				     waiting->delay_ns > waiting->oldest_open_ns / 8
					     ? "."
					     : "; it may be a long poll.");
	if (uneven)
		return format_phrase(
			line,
			"A request to %s took %s, for no cause that is known here. It may be a long poll; 'kutap explain' can tell more.",
			uneven->name, DURATION_TEXT(uneven->max_ns));
	if (!rows->service_count && *view->filter)
		return "No service matches the filter.";
	return rows->service_count ? "No request stands out from the earlier ones."
				   : "No requests were seen.";
}

static const char *describe_stall(const struct delay_row *row, char line[LINE_BYTES])
{
	if (row->largest->flags & KUTAP_DELAY_PROVISIONAL)
		return format_phrase(line,
				     "! Requests to %s are stalled in a wait. Who is in their way "
				     "shows when it ends.",
				     row->victim);
	return format_phrase(line, "! %s stalled. %s", row->victim, row->largest->verdict);
}

/* It always takes the same lines, so that the tables stay in place. */
static void draw_headline(struct canvas *canvas, const struct rows *rows, const struct view *view,
			  int lines)
{
	const struct delay_row *worst = NULL;
	int end = canvas->row + lines;
	char line[LINE_BYTES];

	for (const struct delay_row *row = rows->delays; row < rows->delays + rows->delay_count;
	     row++)
		if (row->flags & KUTAP_DELAY_STALL && (!worst || row->delay_ns > worst->delay_ns))
			worst = row;
	canvas->style = worst ? STYLE_ALERT : STYLE_PLAIN;
	canvas_paragraph(canvas,
			 worst ? describe_stall(worst, line) : describe_calm(rows, view, line),
			 MARK_COLUMNS, canvas->rows == INT_MAX ? INT_MAX : lines);
	while (canvas->row < end && canvas->rows != INT_MAX)
		canvas_end_line(canvas);
}

static void begin_row(struct canvas *canvas, bool is_selected, bool is_stall)
{
	canvas->style = is_selected ? STYLE_SELECTED : is_stall ? STYLE_ALERT : STYLE_PLAIN;
	canvas_left(canvas, PHRASE("%c%c", is_selected ? '>' : ' ', is_stall ? '!' : ' '),
		    MARK_COLUMNS);
}

struct service_cells {
	const char *name, *rate, *median, *p99, *open, *cause;
};

static void draw_service_cells(struct canvas *canvas, int name_columns, struct service_cells cells)
{
	canvas_left(canvas, cells.name, name_columns);
	canvas_right(canvas, cells.rate, NUMBER_COLUMNS);
	if (canvas->columns >= COLUMNS_FOR_MEDIAN)
		canvas_right(canvas, cells.median, NUMBER_COLUMNS);
	canvas_right(canvas, cells.p99, NUMBER_COLUMNS);
	canvas_right(canvas, cells.open, OPEN_COLUMNS);
	if (canvas->columns >= COLUMNS_FOR_CAUSE && *cells.cause)
		canvas_text(canvas, PHRASE(GAP "%s", cells.cause));
	canvas_end_line(canvas);
}

static int service_name_columns(const struct canvas *canvas, const struct rows *rows)
{
	int numbers = OPEN_COLUMNS + NUMBER_COLUMNS * (2 + (canvas->columns >= COLUMNS_FOR_MEDIAN));
	int room = canvas->columns - MARK_COLUMNS - numbers, widest = MIN_NAME_COLUMNS;

	for (size_t i = 0; i < rows->service_count; i++)
		widest = MAX(widest, canvas_width(rows->services[i]->name));
	if (canvas->columns >= COLUMNS_FOR_CAUSE)
		room = room * 9 / 20;
	return MAX(MIN(widest, room), MIN_NAME_COLUMNS);
}

static void draw_service(struct canvas *canvas, const struct rows *rows, const struct view *view,
			 size_t index, int name_columns, bool is_selected)
{
	const struct kutap_service_summary *service = rows->services[index];
	const struct kutap_delay *delay = service->main_delay;
	double rate = service_rate(rows->summary, service);
	char cause[LINE_BYTES] = "", culprit[NAME_BYTES];

	if (delay)
		append_text(cause, "%s %s", kutap_cause_name(delay->cause),
			    culprit_label(delay, view->grouping, culprit));
	else if (service->unsure && !service->count)
		append_text(cause, "(turns are not known)");
	begin_row(canvas, is_selected, service->flags & KUTAP_DELAY_STALL);
	draw_service_cells(canvas, name_columns,
			   (struct service_cells){
				   .name = service->name,
				   .rate = rate > 0 && rate < 1
						   ? PHRASE("%.2f", rate)
						   : COUNT_TEXT((uint64_t)(rate + 0.5)),
				   .median = service->count ? DURATION_TEXT(service->p50_ns) : "-",
				   .p99 = service->count ? DURATION_TEXT(service->p99_ns) : "-",
				   .open = COUNT_TEXT(service->open_count),
				   .cause = cause,
			   });
}

/* The first row to show, so that the selected one is among them. */
static size_t first_shown(size_t selected, size_t count, size_t shown)
{
	return selected < count && selected >= shown ? selected + 1 - shown : 0;
}

static const char *heading(char text[LINE_BYTES], const char *name, size_t shown, size_t count)
{
	return shown < count ? format_phrase(text, "%s %zu/%zu", name, shown, count) : name;
}

static void draw_services(struct canvas *canvas, const struct rows *rows, const struct view *view,
			  size_t selected, size_t shown)
{
	size_t first = first_shown(selected, rows->service_count, shown);
	int name_columns = service_name_columns(canvas, rows);
	char text[LINE_BYTES];

	canvas->style = STYLE_HEADING;
	canvas_left(canvas, "", MARK_COLUMNS);
	draw_service_cells(
		canvas, name_columns,
		(struct service_cells){ heading(text, "SERVICE", shown, rows->service_count),
					"REQ/S", "MEDIAN", "P99", "OPEN", "MAIN CAUSE OF DELAY" });
	for (size_t i = first; i < first + shown; i++)
		draw_service(canvas, rows, view, i, name_columns, i == selected);
}

static void draw_delay_cells(struct canvas *canvas, int victim_columns, const char *delay,
			     const char *victim, const char *cause, const char *culprit)
{
	canvas_left(canvas, victim, victim_columns);
	if (canvas->columns >= COLUMNS_FOR_MEDIAN)
		canvas_right(canvas, delay, NUMBER_COLUMNS);
	canvas_text(canvas, canvas->columns >= COLUMNS_FOR_MEDIAN ? GAP : " ");
	canvas_left(canvas, cause, CAUSE_COLUMNS);
	canvas_text(canvas, culprit);
	canvas_end_line(canvas);
}

static void draw_delays(struct canvas *canvas, const struct rows *rows, size_t selected,
			size_t shown)
{
	size_t first = first_shown(selected, rows->delay_count, shown);
	int room = canvas->columns - MARK_COLUMNS - CAUSE_COLUMNS -
		   (canvas->columns >= COLUMNS_FOR_MEDIAN ? NUMBER_COLUMNS + (int)strlen(GAP) : 1);
	int victim_columns = service_name_columns(canvas, rows);
	char text[LINE_BYTES];

	for (size_t i = first; i < first + shown; i++)
		victim_columns = MAX(victim_columns, canvas_width(rows->delays[i].victim));
	victim_columns = MAX(MIN(victim_columns, room * 9 / 20), 1);
	canvas->style = STYLE_HEADING;
	canvas_left(canvas, "", MARK_COLUMNS);
	draw_delay_cells(canvas, victim_columns, "DELAY",
			 heading(text, "VICTIM", shown, rows->delay_count), "CAUSE", "CULPRIT");
	for (size_t i = first; i < first + shown; i++) {
		const struct delay_row *row = &rows->delays[i];

		begin_row(canvas, i == selected, row->flags & KUTAP_DELAY_STALL);
		draw_delay_cells(canvas, victim_columns, DURATION_TEXT(row->delay_ns), row->victim,
				 kutap_cause_name(row->largest->cause),
				 *row->culprit ? row->culprit : "-");
	}
}

void draw_screen(struct canvas *canvas, const struct rows *rows, const struct view *view,
		 size_t selected, const char *state)
{
	bool is_roomy = canvas->rows >= ROWS_FOR_CPUS;
	size_t services = rows->service_count, delays = MIN(rows->delay_count, PRINTED_DELAYS);

	draw_title(canvas, rows->summary, view, state);
	if (is_roomy)
		draw_cpus(canvas, rows->summary);
	draw_losses(canvas, rows->summary);
	draw_headline(canvas, rows, view,
		      !is_roomy				     ? 1
		      : canvas->columns < COLUMNS_FOR_MEDIAN ? 4
							     : 2);
	if (canvas->rows == INT_MAX) {
		canvas_end_line(canvas);
	} else {
		/* Less the two headings, and the line between the tables. */
		size_t room = MAX(canvas->rows - canvas->row - 2 - is_roomy, 0);

		services = MIN(services, MAX(room / 2, room - MIN(room, rows->delay_count)));
		delays = MIN(rows->delay_count, room - services);
	}
	draw_services(canvas, rows, view, selected, services);
	if (is_roomy)
		canvas_end_line(canvas);
	draw_delays(canvas, rows,
		    selected < rows->service_count ? NO_ROW : selected - rows->service_count,
		    delays);
}
