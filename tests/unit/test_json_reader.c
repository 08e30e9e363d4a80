// SPDX-License-Identifier: MIT
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/json_reader.h"
#include "reading.h"

static int print_string(const char *path, const char *text, size_t bytes, void *file)
{
	assert_int_equal(text[bytes], '\0');
	fprintf(file, "%s=%s;", path, text);
	return strcmp(text, "stop") == 0;
}

static void assert_strings(const char *json, size_t bytes, int result, const char *wanted)
{
	struct kt_input input = { -1, (const uint8_t *)json, bytes };
	char *got = NULL;
	FILE *file = open_memstream(&got, &bytes);

	assert_int_equal(kt_json_each_string(&input, print_string, file), result);
	fclose(file);
	if (wanted)
		assert_string_equal(got, wanted);
	free(got);
}

static void strings_come_with_their_paths(void **state)
{
	static const char *const examples[][2] = {
		{ "\"a\"", "=a;" },
		{ " {\"a\": {\"b\": \"c\"}, \"\": \"d\", \"e\": {}}\n", "/a/b=c;/=d;" },
		{ "[1, -2.5e3, null, true, [], {\"n\": [\"x\", \"y\"]}, \"z\"]",
		  "/5/n/0=x;/5/n/1=y;/6=z;" },
		{ "{\"a/b~\": \"\\u00e9\\ud83d\\ude00\\\\\\\"\xff\"}", "/a~1b~0=é😀\\\"\xff;" },
		{ "{\"a\\u0000b\": {\"c\": \"d\"}, \"e\": \"f\"}", "/e=f;" },
	};
	char text[700];

	for (size_t i = 0; i < ARRAY_SIZE(examples); i++)
		assert_strings(examples[i][0], strlen(examples[i][0]), 0, examples[i][1]);
	assert_strings(text, sprintf(text, "{\"%0600d\": [\"a\"], \"b\": \"c\"}", 0), 0, "/b=c;");
	assert_strings(text, sprintf(text, "[\"stop\", \"b\""), 1, "/0=stop;");
}

static void malformed_json_is_refused(void **state)
{
	static const char *const examples[] = {
		"[1,]",	     "[,1]",	    "[1 2]",	  "{\"a\"}",   "{\"a\":}", "{\"a\":1,}",
		"{1:2}",     "{\"a\" 1}",   "[1}",	  "[]]",       "[],",	   "['a']",
		"[NaN]",     "[-Infinity]", "[1.2.3]",	  "[tru]",     "[nullx]",  "[-]",
		"[\"\\q\"]", "[\"a\nb\"]",  "[1/*a*/,2]", "[\"a\":1]",
	};
	const char *whole = "{\"a\": [12, \"b\\\"\", false]}";

	for (size_t i = 0; i < ARRAY_SIZE(examples); i++)
		assert_strings(examples[i], strlen(examples[i]), -EBADMSG, NULL);
	for (size_t bytes = 0; bytes < strlen(whole); bytes++)
		assert_strings(whole, bytes, -EBADMSG, NULL);
}

/* The reader takes its input in pieces of a power of two, so the padding moves the cuts. */
static void a_token_may_lie_across_two_reads(void **state)
{
	static const char tail[] = "{\"k\\\\\":[-12.5,1e2,true,\"a\\\"\\u0062\"]}";
	static char text[(1 << 17) + sizeof(tail)];

	memset(text, ' ', sizeof(text));
	for (size_t start = (1 << 17) - sizeof(tail); start <= 1 << 17; start++) {
		text[start - 1] = ' ';
		memcpy(text + start, tail, sizeof(tail));
		assert_strings(text, start + strlen(tail), 0, "/k\\/3=a\"b;");
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(strings_come_with_their_paths),
		cmocka_unit_test(malformed_json_is_refused),
		cmocka_unit_test(a_token_may_lie_across_two_reads),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
