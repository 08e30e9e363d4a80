// SPDX-License-Identifier: GPL-2.0-only
#include <linux/cpu.h>
#include <linux/slab.h>

#include "recording.h"

static enum cpuhp_state hotplug_state;
static atomic_t recording_count;

u32 kutap_recordings_count(void)
{
	return atomic_read(&recording_count);
}

static size_t ring_bytes(const struct kutap_recording *recording)
{
	return (size_t)recording->config.ring_blocks * KUTAP_BLOCK_BYTES;
}

/* Call with cpus_read_lock() held, or from a hotplug callback. */
static int alloc_ring(struct kutap_recording *recording, unsigned int cpu)
{
	struct kutap_ring_status *status = recording->status.address;
	struct kutap_area *area = &recording->rings[cpu];
	int err;

	if (area->address)
		return 0;
	err = kutap_area_alloc(area, ring_bytes(recording), cpu_to_node(cpu));
	if (!err)
		kutap_ring_init(&per_cpu_ptr(recording->writers, cpu)->ring, area->address,
				recording->config.ring_blocks, &status[cpu], cpu,
				recording->config.features & KUTAP_FEATURE_OVERWRITE);
	return err;
}

/* Forgets the CPU's task and open frames. No probe may be running on that CPU. */
static void reset_writer(struct kutap_writer *writer)
{
	memset(writer->frames, 0, sizeof(writer->frames));
	writer->task = NULL;
	writer->thread = &writer->fallback;
	writer->steal_ns = U64_MAX;
	writer->softirq_plus_one = 0;
	writer->in_hrtimer = false;
	writer->in_local_timer = false;
	writer->misses_faults = false;
}

/* Both hotplug callbacks run on the CPU itself, and never fail. */
static int on_cpu_online(unsigned int cpu, struct hlist_node *node)
{
	struct kutap_recording *recording = hlist_entry(node, typeof(*recording), hotplug_node);
	struct kutap_writer *writer = per_cpu_ptr(recording->writers, cpu);
	unsigned long flags;

	if (alloc_ring(recording, cpu))
		WRITE_ONCE(recording->cpu_lacked_ring, true);
	else /* Without these rings, the CPU's stacks count as skipped. */
		kutap_stacks_alloc_rings(recording, cpu);
	local_irq_save(flags);
	reset_writer(writer);
	if (recording->running)
		kutap_writer_enable(recording);
	kutap_begin_missing_faults(writer);
	local_irq_restore(flags);
	/* perf's counters died with the CPU, and making new ones takes the hotplug lock. */
	WRITE_ONCE(writer->sees_fault_ends, false);
	WRITE_ONCE(writer->counters_are_stale, true);
	/* Unbound, since a real-time loop may be about to take this CPU for good. */
	queue_work(KUTAP_UNBOUND_WORKQUEUE, &recording->hotplug_work);
	return 0;
}

static int on_cpu_offline(unsigned int cpu, struct hlist_node *node)
{
	kutap_writer_disable(hlist_entry(node, struct kutap_recording, hotplug_node));
	return 0;
}

static void reopen_counters(struct work_struct *work)
{
	struct kutap_recording *recording = container_of(work, typeof(*recording), hotplug_work);
	unsigned int cpu;

	/* Until then, ADD_TRIGGER may hold the lock while it waits for a page of its caller's. */
	if (!READ_ONCE(recording->has_started))
		return;
	mutex_lock(&recording->lock);
	for (cpu = 0; cpu < nr_cpu_ids && recording->running; cpu++) {
		struct kutap_writer *writer;

		if (!cpu_online(cpu))
			continue;
		writer = per_cpu_ptr(recording->writers, cpu);
		if (READ_ONCE(writer->counters_are_stale)) {
			WRITE_ONCE(writer->counters_are_stale, false);
			kutap_counters_reopen(recording, cpu);
		}
	}
	mutex_unlock(&recording->lock);
}

static void wake_from_thread(struct work_struct *work)
{
	wake_up_interruptible(
		&container_of(work, struct kutap_recording, thread_wake_work)->readers);
}

/*
 * With PREEMPT_RT only a thread may wake the readers. irq_work's own thread will not do: it is
 * bound to this CPU, where a real-time loop could hold it up for ever.
 */
static void wake_from_interrupt(struct irq_work *work)
{
	struct kutap_recording *recording = container_of(work, typeof(*recording), wake_work);

	if (IS_ENABLED(CONFIG_PREEMPT_RT))
		queue_work(KUTAP_UNBOUND_WORKQUEUE, &recording->thread_wake_work);
	else
		wake_up_interruptible(&recording->readers);
}

struct kutap_recording *kutap_recording_create(void)
{
	struct kutap_recording *recording = kzalloc(sizeof(*recording), GFP_KERNEL);

	if (!recording)
		return NULL;
	mutex_init(&recording->lock);
	init_waitqueue_head(&recording->readers);
	kutap_init_hard_irq_work(&recording->wake_work, wake_from_interrupt);
	INIT_WORK(&recording->thread_wake_work, wake_from_thread);
	INIT_WORK(&recording->hotplug_work, reopen_counters);
	kutap_triggers_init(&recording->triggers);
	return recording;
}

static bool awaits_resumptions(const struct kutap_recording *recording)
{
	return recording->hooks & (KUTAP_HOOK_BIT(STACK) | KUTAP_HOOK_BIT(WAIT_CALL));
}

static void free_memory(struct kutap_recording *recording)
{
	unsigned int cpu;

	for (cpu = 0; recording->rings && cpu < nr_cpu_ids; cpu++)
		kutap_area_free(&recording->rings[cpu]);
	kutap_stacks_free(recording);
	kutap_area_free(&recording->status);
	kutap_area_free(&recording->thread_area);
	kvfree(recording->rings);
	free_percpu(recording->writers);
	recording->rings = NULL;
	recording->writers = NULL;
}

static int alloc_memory(struct kutap_recording *recording)
{
	u64 total_bytes =
		(ring_bytes(recording) + kutap_stacks_bytes_per_cpu(recording)) * num_online_cpus();
	int err;

	/* Refused before any of it is taken from the page cache. */
	if (total_bytes + kutap_memory_used_bytes() > kutap_memory_cap_bytes())
		return -E2BIG;
	if (total_bytes / PAGE_SIZE > si_mem_available() / 2)
		return -ENOMEM;

	recording->writers = alloc_percpu_gfp(struct kutap_writer, GFP_KERNEL | __GFP_NOWARN);
	recording->rings = kvcalloc(nr_cpu_ids, sizeof(*recording->rings), GFP_KERNEL);
	if (!recording->writers || !recording->rings)
		return -ENOMEM;
	err = kutap_area_alloc(&recording->status, nr_cpu_ids * sizeof(struct kutap_ring_status),
			       NUMA_NO_NODE);
	return err
		       ?: kutap_threads_alloc(&recording->threads, &recording->thread_area,
					      recording->config.thread_slots);
}

static void init_writers(struct kutap_recording *recording)
{
	unsigned int cpu;

	for_each_possible_cpu(cpu) {
		struct kutap_writer *writer = per_cpu_ptr(recording->writers, cpu);

		writer->recording = recording;
		writer->threads = recording->threads;
		writer->hooks = recording->hooks;
		writer->switch_event = recording->hooks & KUTAP_HOOK_BIT(SYSCALL)
					       ? KUTAP_ENTRY_SWITCH
					       : KUTAP_ENTRY_SWITCH_UNSURE;
		writer->stack_threshold = KUTAP_NO_STACKS;
		writer->clock = recording->config.clock;
		writer->clock_shift = recording->config.clock_shift;
	}
}

/* Allocates a ring for each online CPU. The hotplug callback does so for later ones. */
static int register_hotplug(struct kutap_recording *recording)
{
	int err = cpuhp_state_add_instance_nocalls(hotplug_state, &recording->hotplug_node);
	unsigned int cpu;

	if (err)
		return err;
	for_each_possible_cpu(cpu) {
		cpus_read_lock();
		if (cpu_online(cpu))
			err = alloc_ring(recording, cpu)
				      ?: kutap_stacks_alloc_rings(recording, cpu);
		cpus_read_unlock();
		if (err) {
			cpuhp_state_remove_instance_nocalls(hotplug_state,
							    &recording->hotplug_node);
			break;
		}
	}
	return err;
}

static void choose_clock(struct kutap_ioc_configure *config)
{
	u64 hz = kutap_counter_hz();

	config->clock = hz ? KUTAP_CLOCK_COUNTER : KUTAP_CLOCK_MONOTONIC;
	config->clock_hz = hz ?: NSEC_PER_SEC;
	config->clock_shift = hz ? kutap_counter_shift(hz) : KUTAP_MONOTONIC_SHIFT;
}

int kutap_recording_configure(struct kutap_recording *recording, struct kutap_ioc_configure *config)
{
	int err;

	lockdep_assert_held(&recording->lock);
	if (recording->configured || config->padding ||
	    memchr_inv(config->stacks.reserved, 0, sizeof(config->stacks.reserved)) ||
	    config->ring_blocks < KUTAP_RING_MIN_BLOCKS)
		return -EINVAL;
	if (config->features & ~(u64)KUTAP_FEATURES || config->hooks & ~kutap_known_hooks())
		return -EOPNOTSUPP;
	if (config->ring_blocks > KUTAP_RING_MAX_BLOCKS)
		return -E2BIG;
	err = kutap_stacks_check(config);
	if (err)
		return err;
	if (!atomic_add_unless(&recording_count, 1, KUTAP_MAX_RECORDINGS))
		return -EBUSY;

	choose_clock(config);
	recording->config = *config;
	recording->hooks = (config->hooks | KUTAP_HOOK_BIT(SWITCH)) & kutap_usable_hooks();
	if (recording->hooks & KUTAP_HOOK_BIT(SYSCALL))
		recording->hooks &= ~(KUTAP_HOOK_BIT(WAIT_CALL) | KUTAP_HOOK_BIT(TRANSFER));
	if (!config->stacks.ring_blocks)
		recording->hooks &= ~KUTAP_HOOK_BIT(STACK);
	err = alloc_memory(recording);
	if (!err) {
		init_writers(recording);
		err = kutap_stacks_alloc(recording) ?: register_hotplug(recording);
	}
	if (err) {
		free_memory(recording);
		atomic_dec(&recording_count);
		return err;
	}
	if (awaits_resumptions(recording))
		kutap_preempt_notifiers_get();
	/* Pairs with is_configured() in device.c. */
	smp_store_release(&recording->configured, true);
	return 0;
}

void kutap_recording_now(struct kutap_recording *recording, struct kutap_ioc_clock_sample *sample)
{
	unsigned long flags;

	*sample = (struct kutap_ioc_clock_sample){ .hooks = recording->attached.hooks };
	local_irq_save(flags);
	sample->ticks = kutap_recording_ticks(recording);
	sample->monotonic_ns = ktime_get_ns();
	sample->unix_ns = ktime_get_real_ns();
	local_irq_restore(flags);
	if (recording->config.clock == KUTAP_CLOCK_COUNTER && !kutap_counter_hz())
		sample->flags |= KUTAP_WARNING_CLOCK_UNSTABLE;
	if (READ_ONCE(recording->cpu_lacked_ring))
		sample->flags |= KUTAP_WARNING_CPU_LEFT_OUT;
}

/* By IPI, since a thread sent to each CPU could wait for ever behind a real-time one. */
static void set_running(struct kutap_recording *recording, bool running)
{
	cpus_read_lock();
	recording->running = running;
	on_each_cpu(running ? kutap_writer_enable : kutap_writer_disable, recording, true);
	cpus_read_unlock();
}

int kutap_recording_start(struct kutap_recording *recording, struct kutap_ioc_clock_sample *sample)
{
	unsigned int cpu;
	int err;

	lockdep_assert_held(&recording->lock);
	if (recording->running)
		return -EALREADY;
	kutap_threads_clear(&recording->threads);
	for_each_possible_cpu(cpu) {
		struct kutap_writer *writer = per_cpu_ptr(recording->writers, cpu);

		reset_writer(writer);
		writer->times_calls = kutap_watches(&recording->triggers, KUTAP_WATCH_SYSCALL);
		writer->times_requests = kutap_watches(&recording->triggers, KUTAP_WATCH_REQUEST);
		writer->times_switches = kutap_times_switches(&recording->triggers);
	}
	WRITE_ONCE(recording->has_started, true);
	recording->thread_lacked_slot = false;
	kutap_triggers_reset(recording);
	err = kutap_hooks_attach(recording);
	if (err)
		return err;
	recording->stacks.start_ticks = kutap_recording_ticks(recording);
	set_running(recording, true);
	kutap_recording_now(recording, sample);
	kutap_hooks_started(recording);
	kutap_triggers_start(recording);
	return 0;
}

int kutap_recording_stop(struct kutap_recording *recording, struct kutap_ioc_clock_sample *sample)
{
	lockdep_assert_held(&recording->lock);
	if (!recording->running)
		return -EALREADY;
	kutap_triggers_stop(recording);
	kutap_recording_now(recording, sample);
	set_running(recording, false);
	kutap_hooks_detach(recording);
	return 0;
}

void kutap_recording_destroy(struct kutap_recording *recording)
{
	struct kutap_ioc_clock_sample sample;

	/* Stop the probes, then the hotplug callbacks, then any work that they queued. */
	mutex_lock(&recording->lock);
	kutap_recording_stop(recording, &sample);
	mutex_unlock(&recording->lock);
	if (recording->configured)
		cpuhp_state_remove_instance_nocalls(hotplug_state, &recording->hotplug_node);
	cancel_work_sync(&recording->hotplug_work);
	irq_work_sync(&recording->wake_work);
	cancel_work_sync(&recording->thread_wake_work);
	/* irq_work_sync() can return while the interrupt is still on its way out. */
	if (recording->has_started)
		synchronize_rcu();

	if (recording->configured && awaits_resumptions(recording))
		kutap_preempt_notifiers_put();
	kutap_triggers_free(&recording->triggers);
	free_memory(recording);
	if (recording->configured)
		atomic_dec(&recording_count);
	mutex_destroy(&recording->lock);
	kfree(recording);
}

int kutap_recordings_init(void)
{
	int state = cpuhp_setup_state_multi(CPUHP_AP_ONLINE_DYN, "kutap:online", on_cpu_online,
					    on_cpu_offline);

	if (state < 0)
		return state;
	hotplug_state = state;
	return 0;
}

void kutap_recordings_exit(void)
{
	cpuhp_remove_multi_state(hotplug_state);
}
