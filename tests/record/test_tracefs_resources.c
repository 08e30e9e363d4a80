// SPDX-License-Identifier: MIT
/* Socket and file events from made-up records. Files are this process's own, in the real /proc. */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "tracefs_bench.h"

#define TID 7
#define NR_IO_URING_ENTER 426
#define SLEEPING 1
#define PROBE_WORDS (4 * KT_BINDING_FIELDS)
/* A probe's field has four words, and a format for each step. */
#define FIELD(index) [1 + 4 * (index)]
#define TCP(step) (100 + KUTAP_STEP_##step)
#define UNIX(step) (200 + KUTAP_STEP_##step)

struct probe {
	uint64_t words[1 + PROBE_WORDS];
};

static uint64_t ticks;
static char story[1024];

static void bind_probes(struct bench *bench, int first_id, kt_handler_fn *handle)
{
	static const char *const names[] = { "a", "b", "c", "d", "e", "f", "g", "h",
					     "i", "j", "k", "l", "m", "n", "o", NULL };

	for (int step = 0; step <= KUTAP_STEP_CLOSE; step++) {
		char format[2048], *end = format + sprintf(format, "\nID: %d\n", first_id + step);

		for (size_t i = 0; names[i]; i++) {
			bool is_wide =
				handle == kt_on_tcp
					? i == KT_TCP_ADDRESSES6
					: i == KT_UNIX_ADDRESS + KT_ADDRESS_REST ||
						  i == KT_UNIX_PEER_ADDRESS + KT_ADDRESS_REST;

			end += sprintf(end, "field:%s %s%s; offset:%zu; size:%d; signed:0;\n",
				       is_wide ? "char" : "u64", names[i], is_wide ? "[32]" : "",
				       8 + 32 * i, is_wide ? 32 : 8);
		}
		assert_true(kt_translator_bind(&bench->translator, format, handle, step, names));
	}
}

static int set_up_probes(void **state)
{
	struct bench *bench;

	set_up(state);
	bench = *state;
	bind_probes(bench, TCP(CONNECT), kt_on_tcp);
	bind_probes(bench, UNIX(CONNECT), kt_on_unix);
	assert_true(kt_sockets_init(&bench->translator.sockets));
	ticks = 10;
	return 0;
}

static void feed_probe(struct bench *bench, uint32_t cpu, uint32_t tid, uint16_t format,
		       const struct probe *probe)
{
	struct kt_record record = { ++ticks, probe, tid, sizeof(*probe), format };

	assert_int_equal(kt_translate_record(&bench->translator, cpu, &record), 0);
}

/* An established IPv4 socket on port 80. */
static struct probe tcp(uint32_t number, uint32_t sequence, uint32_t unread)
{
	return (struct probe){ {
		FIELD(KT_TCP_PORTS) = htons(5000) | 80 << 16 | (uint64_t)AF_INET << 32 |
				      (uint64_t)TCP_ESTABLISHED << 48,
		FIELD(KT_TCP_BACKLOG) = 8,
		FIELD(KT_TCP_NUMBER) = number,
		FIELD(KT_TCP_SEQUENCE) = sequence,
		FIELD(KT_TCP_UNREAD) = unread,
	} };
}

static void feed_tcp(struct bench *bench, uint16_t format, uint32_t number, uint32_t sequence,
		     uint32_t unread)
{
	struct probe probe = tcp(number, sequence, unread);

	feed_probe(bench, 0, TID, format, &probe);
}

static void enter(struct bench *bench, uint32_t tid, long number, long fd, long fourth)
{
	struct probe call = { { 0, number, fd, 0, 0, fourth } };

	feed_probe(bench, 0, tid, CALL, &call);
}

static void leave(struct bench *bench, uint32_t tid, long result)
{
	feed(bench, ++ticks, 0, tid, RETURN, 0, result);
}

static int tell(const struct kutap_event *event, void *context)
{
	static const char *const sides[] = { "unknown ", "", "client " };
	const struct kutap_socket *socket = event->data;
	size_t used = strlen(story);
	char *end = story + used;

	if (event->type == KUTAP_EVENT_SOCKET)
		snprintf(end, sizeof(story) - used, "%s%s%s%s %d@%u", used ? ", " : "",
			 sides[socket->flags], kutap_socket_step_name(event->code), event->name,
			 (int)event->value, (uint32_t)event->detail);
	else if (event->type == KUTAP_EVENT_RESOURCE)
		snprintf(end, sizeof(story) - used, "%s%s%s %u %u", used ? ", " : "",
			 kutap_resource_kind_name(event->code), event->name,
			 (uint32_t)event->detail, (uint32_t)event->value);
	return 0;
}

static void assert_story(struct bench *bench, const char *wanted)
{
	struct kutap_cursor *cursor;

	*story = '\0';
	stop_and_read(bench, ++ticks);
	assert_int_equal(kutap_cursor_open(bench->trace, NULL, &cursor, NULL), 0);
	assert_int_equal(kutap_cursor_visit(cursor, tell, NULL, NULL, NULL), 0);
	kutap_cursor_close(cursor);
	assert_string_equal(story, wanted);
}

static void a_read_is_one_event_at_its_end_unless_it_peeks_or_fails(void **state)
{
	struct bench *bench = *state;

	enter(bench, TID, SYS_recvfrom, 3, MSG_PEEK);
	feed_tcp(bench, TCP(READ), 0, 0, UINT32_MAX - 9);
	leave(bench, TID, 30);
	enter(bench, TID, SYS_read, 3, MSG_PEEK);
	feed_tcp(bench, TCP(READ), 0, 0, 5);
	feed_tcp(bench, TCP(READ), 0, 0, 20);
	leave(bench, TID, 30);
	enter(bench, TID, SYS_read, 3, 0);
	feed_tcp(bench, TCP(READ), 0, 0, 20);
	leave(bench, TID, -EFAULT);
	enter(bench, TID, SYS_read, 4, 0);
	leave(bench, TID, 50);
	enter(bench, TID, SYS_splice, 3, 0);
	feed_tcp(bench, TCP(READ), 0, 0, 31);
	leave(bench, TID, 10);
	assert_story(bench, "read 30@4294967286, read 10@20");
}

static void io_uring_gets_its_counts_from_the_probes(void **state)
{
	struct bench *bench = *state;

	enter(bench, TID, NR_IO_URING_ENTER, 3, 0);
	feed_tcp(bench, TCP(ARRIVE), 30, 100, 100);
	feed_tcp(bench, TCP(READ), 0, 0, 100);
	feed_tcp(bench, TCP(READ), 0, 0, 130);
	feed_tcp(bench, TCP(WRITE), 8, 900, 0);
	leave(bench, TID, 2);
	assert_story(bench, "arrive 30@100, read 30@100, write 8@900");
}

static void a_sendfile_is_one_write_and_names_the_socket_that_it_slept_on(void **state)
{
	struct bench *bench = *state;

	enter(bench, TID, SYS_sendfile, 3, 0);
	feed_tcp(bench, TCP(WRITE), 4096, 900, 0);
	feed(bench, ++ticks, 0, TID, SWITCH, 0, SLEEPING);
	feed(bench, ++ticks, 0, 0, SWITCH, TID, 0);
	feed_tcp(bench, TCP(WRITE), 4096, 4996, 0);
	leave(bench, TID, 8192);
	assert_story(bench, "write 0@900, socket 0 0");
}

static void a_result_after_a_loss_is_not_trusted(void **state)
{
	struct bench *bench = *state;

	enter(bench, TID, SYS_read, 3, 0);
	feed_tcp(bench, TCP(READ), 0, 0, 130);
	assert_int_equal(kt_translate_loss(&bench->translator, 1, ++ticks, 9), 0);
	leave(bench, TID, 77);
	assert_story(bench, "");
}

static void sockets_whose_reads_would_go_unseen_are_left_out(void **state)
{
	static const int fields[] = { KT_TCP_IS_KERNELS, KT_TCP_USER_DATA, KT_TCP_UPPER_LAYER };
	struct bench *bench = *state;

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		struct probe probe = tcp(30, 100, 100);

		probe.words FIELD(fields[i]) = 1;
		feed_probe(bench, 0, TID, TCP(ARRIVE), &probe);
	}
	feed_tcp(bench, TCP(ARRIVE), 0, 100, 100);
	assert_story(bench, "");
}

static void a_side_is_not_guessed_from_a_backlog_of_0(void **state)
{
	struct bench *bench = *state;
	struct probe probe = tcp(30, 100, 100);

	probe.words FIELD(KT_TCP_BACKLOG) = 0;
	feed_probe(bench, 0, TID, TCP(WRITE), &probe);
	feed_probe(bench, 0, TID, TCP(ACCEPT), &probe);
	feed_probe(bench, 1, 0, TCP(ARRIVE), &probe);
	enter(bench, TID, SYS_connect, 3, 0);
	feed_probe(bench, 0, TID, TCP(CONNECT), &probe);
	leave(bench, TID, -ECONNREFUSED);
	enter(bench, TID, SYS_connect, 3, 0);
	feed_probe(bench, 0, TID, TCP(CONNECT), &probe);
	leave(bench, TID, -EINPROGRESS);
	assert_story(bench, "unknown write 30@100, accept 0@0, arrive 30@100, client connect 0@0");
}

static void what_a_probe_read_behind_null_or_past_a_name_is_ignored(void **state)
{
	struct bench *bench = *state;
	struct probe probe = { {
		FIELD(KT_UNIX_SOCK) = 0x1000,
		FIELD(KT_UNIX_ADDRESS + KT_ADDRESS_USERS) = 99,
		FIELD(KT_UNIX_PEER_ADDRESS + KT_ADDRESS_POINTER) = 0x3000,
		FIELD(KT_UNIX_PEER_ADDRESS + KT_ADDRESS_USERS) = 2,
		FIELD(KT_UNIX_PEER_ADDRESS + KT_ADDRESS_LENGTH) = sizeof(sa_family_t) + 4,
		FIELD(KT_UNIX_BYTES) = 5,
	} };

	memcpy(&probe.words FIELD(KT_UNIX_PEER_ADDRESS + KT_ADDRESS_REST), "appSECRET", 10);
	feed_probe(bench, 0, TID, UNIX(WRITE), &probe);
	probe.words FIELD(KT_UNIX_PEER) = 0x2000;
	feed_probe(bench, 0, TID, UNIX(WRITE), &probe);
	probe.words FIELD(KT_UNIX_FLAGS) = MSG_PEEK;
	feed_probe(bench, 0, TID, UNIX(READ), &probe);
	assert_story(bench, "client write@app 5@0");
}

static uint64_t lookup_ticks(void *context)
{
	return *(uint64_t *)context;
}

/* Reads /proc as if that many ticks after the last record. */
static void look_up(struct bench *bench, uint64_t lag)
{
	uint64_t now = ticks + lag;

	bench->translator.tasks.can_read_proc = true;
	kt_files_look_up(&bench->translator, lookup_ticks, &now);
	bench->translator.tasks.can_read_proc = false;
}

static void sleep_in(struct bench *bench, long number, int fd)
{
	enter(bench, getpid(), number, fd, 0);
	feed(bench, ++ticks, 0, getpid(), SWITCH, 0, SLEEPING);
}

static void wake(struct bench *bench)
{
	feed(bench, ++ticks, 0, 0, SWITCH, getpid(), 0);
	leave(bench, getpid(), 0);
}

static void a_file_is_named_only_while_its_descriptor_surely_holds(void **state)
{
	struct bench *bench = *state;
	int fds[2], file = memfd_create("log", 0);
	struct stat of_pipe;
	char wanted[64];

	assert_int_equal(pipe(fds), 0);
	assert_int_equal(fstat(fds[0], &of_pipe), 0);
	/* The descriptor was the file, but is the pipe by the time that /proc is read. */
	sleep_in(bench, SYS_fsync, file);
	assert_int_equal(dup2(fds[0], file), file);
	look_up(bench, 5);
	wake(bench);
	enter(bench, getpid(), SYS_close, file, 0);
	leave(bench, getpid(), 0);
	ticks += 5;
	/* The close voided that name. */
	sleep_in(bench, SYS_read, file);
	wake(bench);
	look_up(bench, 0);
	/* This one is named, but not one that never slept, nor one after a loss or an exec. */
	sleep_in(bench, SYS_read, file);
	wake(bench);
	enter(bench, getpid(), SYS_read, file, 0);
	leave(bench, getpid(), 0);
	assert_int_equal(kt_translate_loss(&bench->translator, 1, ++ticks, 9), 0);
	sleep_in(bench, SYS_read, file);
	wake(bench);
	look_up(bench, 0);
	enter(bench, getpid(), SYS_execve, 0, 0);
	leave(bench, getpid(), 0);
	sleep_in(bench, SYS_read, file);
	wake(bench);
	snprintf(wanted, sizeof(wanted), "pipe %u 0", (uint32_t)of_pipe.st_ino);
	assert_story(bench, wanted);
	close(file);
	close(fds[0]);
	close(fds[1]);
}

static void a_long_call_gets_its_path_inode_and_device(void **state)
{
	struct bench *bench = *state;
	int file = open("/proc/version", O_RDONLY);
	struct stat status;
	char wanted[64];

	assert_int_equal(fstat(file, &status), 0);
	sleep_in(bench, SYS_pread64, file);
	look_up(bench, 1);
	wake(bench);
	snprintf(wanted, sizeof(wanted), "file/proc/version %u %u", (uint32_t)status.st_ino,
		 major(status.st_dev) << 20 | minor(status.st_dev));
	assert_story(bench, wanted);
	close(file);
}

static void random_probes_among_random_calls_do_no_harm(void **state)
{
	static const long calls[] = { SYS_read,	   SYS_write,	SYS_sendfile, SYS_splice,
				      SYS_connect, SYS_accept4, SYS_close,    -1 };
	struct bench *bench = *state;
	unsigned int seed = 1;
	size_t steps = 0;

	for (int i = 0; i < 4000; i++) {
		uint32_t tid = rand_r(&seed) % 3, step = rand_r(&seed) % (KUTAP_STEP_CLOSE + 1);
		struct probe probe = tcp(rand_r(&seed) % 13, rand_r(&seed), rand_r(&seed));

		for (int j = 0; j < 8; j++)
			probe.words[rand_r(&seed) % PROBE_WORDS] =
				rand_r(&seed) * UINT64_C(0x100000001);
		if (rand_r(&seed) % 2)
			enter(bench, tid, calls[rand_r(&seed) % ARRAY_SIZE(calls)], 3, 0);
		feed_probe(bench, 0, tid, (i % 2 ? TCP(CONNECT) : UNIX(CONNECT)) + step, &probe);
		if (rand_r(&seed) % 4)
			leave(bench, tid, rand_r(&seed) % 5 - 2);
		else
			feed(bench, ++ticks, 0, tid, SWITCH, rand_r(&seed) % 3,
			     1 << rand_r(&seed) % 6);
	}
	stop_and_read(bench, ++ticks);
	for (size_t i = 0; i < bench->reading.event_count; i++)
		steps += bench->reading.events[i].type == KUTAP_EVENT_SOCKET;
	assert_true(steps > 300);
}

int main(void)
{
#define PROBE_TEST(test) cmocka_unit_test_setup_teardown(test, set_up_probes, tear_down)
	const struct CMUnitTest tests[] = {
		PROBE_TEST(a_read_is_one_event_at_its_end_unless_it_peeks_or_fails),
		PROBE_TEST(io_uring_gets_its_counts_from_the_probes),
		PROBE_TEST(a_sendfile_is_one_write_and_names_the_socket_that_it_slept_on),
		PROBE_TEST(a_result_after_a_loss_is_not_trusted),
		PROBE_TEST(sockets_whose_reads_would_go_unseen_are_left_out),
		PROBE_TEST(a_side_is_not_guessed_from_a_backlog_of_0),
		PROBE_TEST(what_a_probe_read_behind_null_or_past_a_name_is_ignored),
		PROBE_TEST(a_file_is_named_only_while_its_descriptor_surely_holds),
		PROBE_TEST(a_long_call_gets_its_path_inode_and_device),
		PROBE_TEST(random_probes_among_random_calls_do_no_harm),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
