// SPDX-License-Identifier: MIT
/* ringbuf_attach OBJECT COMMAND...: runs the command with the object's eBPF programs attached. */
#include <bpf/libbpf.h>
#include <err.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	struct bpf_object *object = argc > 2 ? bpf_object__open(argv[1]) : NULL;
	struct bpf_program *program = NULL;
	int status;

	if (!object || bpf_object__load(object))
		errx(1, "cannot load the object");
	while ((program = bpf_object__next_program(object, program)))
		if (!bpf_program__attach(program))
			err(1, "cannot attach %s", bpf_program__name(program));
	if (fork() == 0) {
		execvp(argv[2], argv + 2);
		err(1, "%s", argv[2]);
	}
	return wait(&status) < 0 || status != 0;
}
