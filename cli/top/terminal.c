// SPDX-License-Identifier: MIT
/* The full-screen view, on ncurses: what the keys do, and when the screen is drawn. */
#define NCURSES_NOMACROS
#include <curses.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "top.h"

#define KEPT_INTERVALS 60
#define ESCAPE 27
#define DELETE 127
#define ESCAPE_DELAY_MS 50
/* A signal that comes just before poll() is noticed within this time. */
#define MAX_WAIT_MS 250
#define MESSAGE_NS (10 * NS_PER_S)

static const char key_help[] =
	"Up, Down, j, k  \tChoose a row. Tab goes to the other table.\n"
	"Enter           \tExplain that row's worst case.\n"
	"Space           \tPause, or go on.\n"
	"Left, Right     \tShow an earlier or a later interval, of the last 60.\n"
	"s               \tSort by delay, rate, median, p99 or name.\n"
	"b               \tGroup by process, container or pod.\n"
	"/               \tShow only rows with this text. Esc shows all again.\n"
	"w               \tSave the last seconds as a snapshot, for 'kutap explain'.\n"
	"q               \tQuit, or close this page.\n\n"
	"!               \tA request was stalled: it was far slower than its service's usual.\n"
	"OPEN            \tRequests that have had no reply for 100 ms.\n"
	"DELAY           \tTime lost in the interval, summed over requests or threads.\n";

struct terminal {
	struct source *source;
	struct view *view;
	struct kutap_summary *kept[KEPT_INTERVALS]; /* oldest first */
	size_t kept_count;
	size_t shown; /* among those */
	bool is_paused;
	int64_t next_interval_ns; /* when a file's is due */
	struct rows rows;
	size_t selected;
	char *page; /* that covers the tables, or NULL */
	int page_top;
	bool is_typing; /* the filter */
	char message[LINE_BYTES];
	int64_t message_end_ns;
	bool needs_drawing;
};

static volatile sig_atomic_t is_quitting;
static attr_t attributes[STYLES] = {
	[STYLE_STRONG] = A_BOLD,
	[STYLE_HEADING] = A_BOLD | A_UNDERLINE,
	[STYLE_ALERT] = A_BOLD,
	[STYLE_SELECTED] = A_REVERSE,
};

static void put(struct canvas *canvas, int row, int column, const char *text, size_t bytes)
{
	attrset(attributes[canvas->style]);
	mvaddnstr(row, column, text, (int)bytes);
}

static void say(struct terminal *terminal, const char *message)
{
	if (!message)
		return;
	format_phrase(terminal->message, "%s", message);
	terminal->message_end_ns = kt_monotonic_ns() + MESSAGE_NS;
	terminal->needs_drawing = true;
}

static const char *state_of(const struct terminal *terminal)
{
	if (terminal->source->has_ended && terminal->shown + 1 == terminal->kept_count)
		return "the end";
	if (terminal->is_paused)
		return "paused";
	return terminal->source->recorder ? "" : "playing";
}

static void draw_page(struct terminal *terminal, struct canvas *canvas)
{
	struct canvas measure = { .columns = canvas->columns };

	canvas_page(&measure, terminal->page);
	terminal->page_top = MAX(MIN(terminal->page_top, measure.row - canvas->rows), 0);
	canvas->row = -terminal->page_top;
	canvas_page(canvas, terminal->page);
}

static void draw_last_line(const struct terminal *terminal)
{
	struct canvas canvas = { put, COLS, LINES, .row = LINES - 1, .style = STYLE_STRONG };
	const char *keys =
		"? help  q quit  Enter explain  Space pause  s sort  b group  / filter  w save";

	if (terminal->is_typing) {
		canvas_text(&canvas, PHRASE("Filter: %s_", terminal->view->filter));
	} else if (terminal->page) {
		canvas_text(&canvas, "q back  Up, Down scroll");
	} else if (kt_monotonic_ns() < terminal->message_end_ns) {
		canvas_text(&canvas, terminal->message);
	} else {
		canvas.style = STYLE_PLAIN;
		canvas_text(&canvas, keys);
	}
}

static void draw(struct terminal *terminal)
{
	struct canvas canvas = { put, COLS, LINES - 1 };

	erase();
	if (terminal->page)
		draw_page(terminal, &canvas);
	else if (terminal->rows.summary)
		draw_screen(&canvas, &terminal->rows, terminal->view, terminal->selected,
			    state_of(terminal));
	else
		canvas_text(&canvas, terminal->source->has_ended ? "The trace holds no time."
								 : "Reading the first interval...");
	draw_last_line(terminal);
	refresh();
	terminal->needs_drawing = false;
}

static size_t row_count(const struct rows *rows)
{
	return rows->service_count + rows->delay_count;
}

static char *row_identity(const struct rows *rows, size_t index, char text[LINE_BYTES])
{
	const struct delay_row *row;

	if (index < rows->service_count)
		return format_phrase(text, "%s", rows->services[index]->name);
	row = &rows->delays[index - rows->service_count];
	return format_phrase(text, "%s\n%u\n%s", row->victim, row->largest->cause, row->culprit);
}

/* The selection stays with its row as the order changes. */
static void show(struct terminal *terminal, size_t shown)
{
	struct rows *rows = &terminal->rows;
	char before[LINE_BYTES] = "", text[LINE_BYTES];

	if (shown >= terminal->kept_count)
		return;
	if (terminal->selected < row_count(rows))
		row_identity(rows, terminal->selected, before);
	terminal->shown = shown;
	terminal->needs_drawing = true;
	rows_make(rows, terminal->kept[shown], terminal->view);
	if (terminal->selected < row_count(rows) &&
	    !strcmp(row_identity(rows, terminal->selected, text), before))
		return;
	terminal->selected = MIN(terminal->selected, MAX(row_count(rows), 1) - 1);
	for (size_t i = 0; i < row_count(rows); i++)
		if (!strcmp(row_identity(rows, i, text), before))
			terminal->selected = i;
}

/* The oldest makes room, unless it is on the screen. */
static void keep(struct terminal *terminal, struct kutap_summary *summary)
{
	if (terminal->kept_count == KEPT_INTERVALS) {
		size_t oldest = terminal->shown == 0;

		kutap_summary_free(terminal->kept[oldest]);
		memmove(terminal->kept + oldest, terminal->kept + oldest + 1,
			(--terminal->kept_count - oldest) * sizeof(void *));
		terminal->shown -= !oldest;
	}
	terminal->kept[terminal->kept_count++] = summary;
}

/* Goes on by one interval, which it reads from a file if it has to. */
static void step(struct terminal *terminal)
{
	struct source *source = terminal->source;

	if (!source->recorder && terminal->shown + 1 >= terminal->kept_count) {
		struct kutap_summary *summary = source_next(source);

		if (summary)
			keep(terminal, summary);
	}
	terminal->needs_drawing = true;
	show(terminal, terminal->rows.summary ? terminal->shown + 1 : 0);
}

static void open_page(struct terminal *terminal, const char *text)
{
	terminal->page = check_allocation(strdup(text));
	terminal->page_top = 0;
}

static void explain_row(struct terminal *terminal)
{
	const struct rows *rows = &terminal->rows;
	size_t index = terminal->selected;
	const char *text;

	if (index >= row_count(rows))
		return say(terminal, "There is no row to explain.");
	text = index < rows->service_count
		       ? rows->services[index]->description
		       : rows->delays[index - rows->service_count].largest->description;
	if (*text)
		open_page(terminal, text);
	else
		say(terminal, "Nothing in this row was slow enough to keep an explanation of.");
}

static bool is_enter(int key)
{
	return key == '\n' || key == '\r' || key == KEY_ENTER;
}

/* How many lines the key moves by, or 0. */
static int movement_of(int key)
{
	switch (key) {
	case KEY_UP:
	case 'k':
		return -1;
	case KEY_DOWN:
	case 'j':
		return 1;
	case KEY_PPAGE:
		return -MAX(LINES / 2, 1);
	case KEY_NPAGE:
		return MAX(LINES / 2, 1);
	default:
		return 0;
	}
}

static void take_page_key(struct terminal *terminal, int key)
{
	terminal->page_top += movement_of(key);
	if (key == 'q' || key == ESCAPE || key == KEY_LEFT || is_enter(key)) {
		free(terminal->page);
		terminal->page = NULL;
	}
}

static void take_filter_key(struct terminal *terminal, int key)
{
	char *filter = terminal->view->filter;
	size_t length = strlen(filter);

	if (key == KEY_BACKSPACE || key == DELETE || key == '\b') {
		while (length && (filter[--length] & 0xc0) == 0x80)
			;
	} else if (key == ESCAPE) {
		length = 0;
	} else if (key >= ' ' && key <= UINT8_MAX && length + 1 < FILTER_BYTES) {
		filter[length++] = (char)key;
	}
	filter[length] = '\0';
	terminal->is_typing = key != ESCAPE && !is_enter(key);
	show(terminal, terminal->shown);
}

static void move_selection(struct terminal *terminal, int lines)
{
	long last = (long)row_count(&terminal->rows) - 1;

	terminal->selected = MAX(MIN((long)terminal->selected + lines, last), 0);
}

static void take_key(struct terminal *terminal, int key)
{
	struct view *view = terminal->view;
	size_t services = terminal->rows.service_count;

	switch (key) {
	case 'q':
		is_quitting = true;
		return;
	case '?':
	case 'h':
		return open_page(terminal, key_help);
	case '\t':
		terminal->selected = terminal->selected < services ? services : 0;
		return move_selection(terminal, 0);
	case ' ':
		terminal->is_paused = !terminal->is_paused;
		if (!terminal->is_paused && terminal->source->recorder)
			show(terminal, terminal->kept_count - 1);
		return;
	case KEY_LEFT:
		terminal->is_paused = true;
		return show(terminal, terminal->shown - 1);
	case KEY_RIGHT:
		terminal->is_paused = true;
		return step(terminal);
	case 's':
		view->order = (view->order + 1) % ORDERS;
		return show(terminal, terminal->shown);
	case 'b':
		view->grouping = (view->grouping + 1) % GROUPINGS;
		return show(terminal, terminal->shown);
	case '/':
	case ESCAPE:
		terminal->is_typing = key == '/';
		*view->filter = '\0';
		return show(terminal, terminal->shown);
	case 'w':
		return say(terminal, source_save(terminal->source));
	default:
		return is_enter(key) ? explain_row(terminal)
				     : move_selection(terminal, movement_of(key));
	}
}

static void take_keys(struct terminal *terminal)
{
	for (int key; !is_quitting && (key = getch()) != ERR;) {
		terminal->needs_drawing = true;
		if (key == KEY_RESIZE || key == '\f')
			clearok(curscr, true);
		else if (terminal->page)
			take_page_key(terminal, key);
		else if (terminal->is_typing)
			take_filter_key(terminal, key);
		else
			take_key(terminal, key);
	}
}

/* Returns how long there is nothing to do, in milliseconds. */
static int play_file(struct terminal *terminal)
{
	int64_t now_ns = kt_monotonic_ns();

	if (terminal->rows.summary && (terminal->is_paused || terminal->page))
		return MAX_WAIT_MS;
	if (now_ns >= terminal->next_interval_ns) {
		step(terminal);
		terminal->next_interval_ns = now_ns + terminal->source->options.interval_ns;
	}
	return MIN(howmany(terminal->next_interval_ns - now_ns, NS_PER_MS), MAX_WAIT_MS);
}

static int follow_recording(struct terminal *terminal)
{
	struct kutap_summary *summary = source_next(terminal->source);

	say(terminal, source_finish_saving(terminal->source, false));
	if (terminal->source->has_ended)
		is_quitting = true;
	if (!summary)
		return MAX_WAIT_MS;
	keep(terminal, summary);
	if (!terminal->is_paused || !terminal->rows.summary)
		show(terminal, terminal->kept_count - 1);
	return 0;
}

static void run(struct terminal *terminal, int key_fd)
{
	struct source *source = terminal->source;

	draw(terminal);
	while (!is_quitting && !source->failure.code) {
		struct pollfd watched[] = { { key_fd, POLLIN }, { source_fd(source), POLLIN } };
		int wait_ms = source->recorder ? follow_recording(terminal) : play_file(terminal);

		if (terminal->needs_drawing)
			draw(terminal);
		poll(watched, ARRAY_SIZE(watched), is_quitting ? 0 : wait_ms);
		if (watched[0].revents & (POLLHUP | POLLERR | POLLNVAL))
			break;
		/* Even if there is no input, since this is how a resize is told. */
		take_keys(terminal);
	}
}

static void quit(int signal)
{
	is_quitting = true;
}

static void set_up_terminal(void)
{
	const char *no_colour = getenv("NO_COLOR");

	cbreak();
	noecho();
	nodelay(stdscr, true);
	keypad(stdscr, true);
	set_escdelay(ESCAPE_DELAY_MS);
	curs_set(0);
	if ((no_colour && *no_colour) || !has_colors() || start_color() == ERR)
		return;
	init_pair(1, COLOR_RED, use_default_colors() == ERR ? COLOR_BLACK : -1);
	attributes[STYLE_ALERT] |= COLOR_PAIR(1);
}

int run_in_terminal(struct source *source, struct view *view)
{
	struct terminal terminal = { .source = source, .view = view };
	/* Standard input may be the trace. */
	FILE *keys = isatty(STDIN_FILENO) ? stdin : fopen("/dev/tty", "re");
	SCREEN *screen = keys ? newterm(NULL, stdout, keys) : NULL;
	bool can_draw = screen && tigetstr("cup");

	if (can_draw) {
		signal(SIGINT, quit);
		signal(SIGTERM, quit);
		signal(SIGHUP, quit);
		set_up_terminal();
		run(&terminal, fileno(keys));
	}
	if (screen) {
		endwin();
		delscreen(screen);
	}
	if (keys && keys != stdin)
		fclose(keys);
	while (terminal.kept_count)
		kutap_summary_free(terminal.kept[--terminal.kept_count]);
	rows_free(&terminal.rows);
	free(terminal.page);
	return can_draw ? STATUS_OK : NO_TERMINAL;
}
