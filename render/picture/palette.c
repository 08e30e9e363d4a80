// SPDX-License-Identifier: MIT
/*
 * Running time has strong colours, after Okabe and Ito's set for colour-blind readers. Waiting
 * has weak ones, except waiting for a CPU, which is seldom what a thread wanted.
 */
#include "picture/palette.h"

#include <math.h>

#include "base/util.h"

static const struct {
	uint32_t by_theme[2];
	const char *meaning;
} classes[CLASS_COUNT] = {
	[CLASS_IRQ] = { { 0xc8400a, 0xe8561c }, "interrupt" },
	[CLASS_SOFTIRQ] = { { 0xf99e1f, 0xf69a33 }, "soft interrupt" },
	[CLASS_FAULT] = { { 0xd084bc, 0xd995c9 }, "page fault" },
	[CLASS_SCHED] = { { 0x3c4552, 0x6b7684 }, "scheduler" },
	[CLASS_SYSCALL] = { { 0x20ae7c, 0x2bc089 }, "system call" },
	[CLASS_KERNEL] = { { 0x75c4f3, 0x90d3fd }, "kernel thread" },
	[CLASS_USER] = { { 0x1f66b5, 0x2f74d0 }, "user code" },
	[CLASS_UNDIVIDED] = { { 0x16738a, 0x1f88a3 }, "user code or kernel, undivided" },
	[CLASS_MUTED] = { { 0xc2c8d0, 0x4b535f }, "other work" },
	[CLASS_INTERVAL] = { { 0x6a51b0, 0x7a62c9 }, "interval" },
	[CLASS_WAIT_CPU] = { { 0xf7e463, 0xdddb51 }, "a CPU" },
	[CLASS_WAIT_LOCK] = { { 0xe1d8f5, 0x3d345e }, "a lock" },
	[CLASS_WAIT_DISK] = { { 0xe3c6a4, 0x63472a }, "disk" },
	[CLASS_WAIT_MEMORY] = { { 0xf8d7e3, 0x5e3347 }, "memory" },
	[CLASS_WAIT_NETWORK] = { { 0xcfe8f7, 0x1d4054 }, "network" },
	[CLASS_WAIT_PIPE] = { { 0xe0f0dc, 0x23392b }, "a pipe" },
	[CLASS_WAIT_OTHER] = { { 0xe6e9ed, 0x2a3039 }, "a timer, work or other event" },
	[CLASS_WAIT_MUTED] = { { 0xf3f5f7, 0x1c222a }, "(not highlighted)" },
	[CLASS_LOST] = { { 0xfde8e8, 0x42202a }, "events lost" },
	[CLASS_UNRECORDED] = { { 0xffffff, 0x12161c }, "not recorded" },
	[CLASS_IDLE] = { { 0xf3f5f7, 0x1c222a }, "idle" },
};

/* User code is blue and the kernel green, as in a timeline, but lighter since they carry text. */
static const struct {
	uint32_t by_theme[2][2]; /* the first and last of its shades */
	const char *meaning;
} frame_classes[FRAME_CLASS_COUNT] = {
	[FRAME_WHOLE] = { { { 0x3c4552, 0x3c4552 }, { 0xc2c8d0, 0xc2c8d0 } }, NULL },
	[FRAME_PROCESS] = { { { 0x566272, 0x566272 }, { 0xa3adba, 0xa3adba } }, "process" },
	[FRAME_THREAD] = { { { 0xa3adba, 0xa3adba }, { 0x66717f, 0x66717f } }, "thread" },
	[FRAME_USER] = { { { 0x79b0ee, 0xa5cdf6 }, { 0x24589f, 0x316fc4 } }, "user code" },
	[FRAME_INLINED] = { { { 0xcdbff3, 0xddd3f7 }, { 0x54459a, 0x6655b3 } }, "inlined" },
	[FRAME_JIT] = { { { 0xf7a94e, 0xfbc684 }, { 0x8f4f0c, 0xa86216 } }, "JIT-compiled code" },
	[FRAME_KERNEL] = { { { 0x5ccaa0, 0x94dfbf }, { 0x12634a, 0x197d5b } }, "kernel" },
	[FRAME_RUNNABLE] = { { { 0xf7e463, 0xf7e463 }, { 0xdddb51, 0xdddb51 } },
			     "waiting for a CPU" },
	[FRAME_SYNTHETIC] = { { { 0xd2d7de, 0xd2d7de }, { 0x414955, 0x414955 } },
			      "code not known" },
	[FRAME_NARROW] = { { { 0xebeef1, 0xebeef1 }, { 0x282e37, 0x282e37 } }, "narrow frames" },
};

static const struct kr_palette palettes[] = {
	{
		.theme = KUTAP_THEME_LIGHT,
		.paper = 0xffffff,
		.text = 0x1b2129,
		.faint_text = 0x606b78,
		.grid = 0xdfe3e8,
		.alarm = 0xc9222f,
		.stripes = 0xb4bcc6,
		.accent = 0xb0188c,
		.counter = 0x6a51b0,
		.running_bar = 0xc8400a,
	},
	{
		.theme = KUTAP_THEME_DARK,
		.paper = 0x12161c,
		.text = 0xe8ecf1,
		.faint_text = 0x9aa5b2,
		.grid = 0x2e3641,
		.alarm = 0xff7078,
		.stripes = 0x4d5764,
		.accent = 0xff8ae0,
		.counter = 0xa893f0,
		.running_bar = 0xff8a50,
	},
};

const struct kr_palette *kr_palette(uint32_t theme)
{
	return theme < ARRAY_SIZE(palettes) ? &palettes[theme] : NULL;
}

uint32_t kr_class_colour(const struct kr_palette *palette, enum kr_colour_class cls)
{
	return classes[cls].by_theme[palette->theme];
}

const char *kr_class_meaning(enum kr_colour_class cls)
{
	return classes[cls].meaning;
}

const struct kr_wait_style *kr_wait_style(uint32_t reason)
{
	static const struct kr_wait_style reasons[] = {
		[KUTAP_WAIT_UNKNOWN] = { CLASS_WAIT_OTHER, "asleep", "asleep" },
		[KUTAP_WAIT_CPU] = { CLASS_WAIT_CPU, "waiting for a CPU", "no CPU" },
		[KUTAP_WAIT_LOCK] = { CLASS_WAIT_LOCK, "waiting for a lock", "lock" },
		[KUTAP_WAIT_DISK] = { CLASS_WAIT_DISK, "waiting for disk", "disk" },
		[KUTAP_WAIT_NETWORK] = { CLASS_WAIT_NETWORK, "waiting for the network", "network" },
		[KUTAP_WAIT_PIPE] = { CLASS_WAIT_PIPE, "waiting for a pipe", "pipe" },
		[KUTAP_WAIT_TIMER] = { CLASS_WAIT_OTHER, "waiting for a timer", "timer" },
		[KUTAP_WAIT_MEMORY] = { CLASS_WAIT_MEMORY, "waiting for memory", "memory" },
		[KUTAP_WAIT_CHILD] = { CLASS_WAIT_OTHER, "waiting for a child", "child" },
		[KUTAP_WAIT_WORK] = { CLASS_WAIT_OTHER, "waiting for work", "no work" },
		[KUTAP_WAIT_STOPPED] = { CLASS_WAIT_OTHER, "stopped", "stopped" },
		[KUTAP_WAIT_LOST] = { CLASS_LOST, "not known", "not known" },
	};

	return &reasons[reason < ARRAY_SIZE(reasons) ? reason : KUTAP_WAIT_UNKNOWN];
}

/* By id alone, so it survives zooming and renaming. Consecutive ids are a golden angle apart. */
uint32_t kr_thread_colour(const struct kutap_thread *thread)
{
	static const uint32_t wheel[] = { 0xe0607e, 0xe08a4c, 0xd9b520, 0x7fa832, 0x3d9f6e,
					  0x2aa7b8, 0x5a7be0, 0x8e6bd8, 0xc060c8, 0xe0607e };
	static const uint32_t towards[] = { 0x000000, 0x808080, 0xffffff };
	double turn = (thread->tid * UINT32_C(0x9e3779b9)) / 0x1p32 * 9;
	uint32_t hue = kr_blend(wheel[(int)turn], wheel[(int)turn + 1], turn - (int)turn);

	if (!thread->tid)
		return 0x98a2ae;
	return kr_blend(hue, towards[thread->tid % 3], 0.22);
}

uint32_t kr_bar_colour(const struct kr_palette *palette, enum kt_bar_kind kind)
{
	switch (kind) {
	case KT_BAR_RUNNING:
		return kr_class_colour(palette, CLASS_USER);
	case KT_BAR_UNREAD:
		return palette->theme == KUTAP_THEME_DARK ? 0x6b4a26 : 0xfbd9b0;
	case KT_BAR_NO_CPU:
		return kr_class_colour(palette, CLASS_WAIT_CPU);
	case KT_BAR_NOT_KNOWN:
		return kr_class_colour(palette, CLASS_LOST);
	case KT_BAR_CAUSE:
		return palette->accent;
	default:
		return palette->theme == KUTAP_THEME_DARK ? 0x2c3b4e : 0xd7e1ee;
	}
}

enum kr_frame_class kr_frame_class(const struct kutap_frame *frame)
{
	if (frame->flags & KUTAP_FRAME_SYNTHETIC)
		return FRAME_SYNTHETIC;
	if (frame->flags & KUTAP_FRAME_IN_KERNEL)
		return FRAME_KERNEL;
	if (frame->flags & KUTAP_FRAME_INLINED)
		return FRAME_INLINED;
	return frame->flags & KUTAP_FRAME_JIT ? FRAME_JIT : FRAME_USER;
}

uint32_t kr_frame_colour(const struct kr_palette *palette, enum kr_frame_class cls, uint32_t shade)
{
	const uint32_t *ends = frame_classes[cls].by_theme[palette->theme];

	return kr_blend(ends[0], ends[1], shade / (KR_FRAME_SHADES - 1.0));
}

const char *kr_frame_meaning(enum kr_frame_class cls)
{
	return frame_classes[cls].meaning;
}

static double linear_channel(uint32_t colour, int shift)
{
	return pow((colour >> shift & 0xff) / 255.0, 2.2);
}

uint32_t kr_text_colour_on(uint32_t background)
{
	double luminance = 0.2126 * linear_channel(background, 16) +
			   0.7152 * linear_channel(background, 8) +
			   0.0722 * linear_channel(background, 0);

	return luminance > 0.2 ? 0x10151b : 0xffffff;
}

uint32_t kr_label_colour(const struct kr_palette *palette, enum kr_colour_class cls)
{
	uint32_t ground = kr_class_colour(palette, cls);

	if (cls == CLASS_LOST)
		return palette->alarm;
	if (cls >= CLASS_WAIT_OTHER)
		return palette->faint_text;
	return cls > CLASS_WAIT_CPU ? kr_blend(palette->text, ground, 0.25)
				    : kr_text_colour_on(ground);
}

uint32_t kr_blend(uint32_t from, uint32_t to, double share)
{
	uint32_t colour = 0;

	for (int shift = 0; shift < 24; shift += 8) {
		double a = from >> shift & 0xff, b = to >> shift & 0xff;

		colour |= (uint32_t)lround(a + (b - a) * share) << shift;
	}
	return colour;
}
