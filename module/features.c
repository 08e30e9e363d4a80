// SPDX-License-Identifier: GPL-2.0-only
/*
 * Compile tests for features.sh; this is no part of the module. A feature whose code compiles, and
 * whose listed symbols are exported, becomes KUTAP_HAVE_NAME in features.h.
 */
#include <linux/backing-dev.h>
#include <linux/blk-mq.h>
#include <linux/cgroup.h>
#include <linux/fdtable.h>
#include <linux/file.h>
#include <linux/hrtimer.h>
#include <linux/kprobes.h>
#include <linux/kthread.h>
#include <linux/memcontrol.h>
#include <linux/mm.h>
#include <linux/perf_event.h>
#include <linux/pid_namespace.h>
#include <linux/sched/mm.h>
#include <linux/security.h>
#include <linux/stacktrace.h>
#include <linux/tick.h>
#include <linux/vmalloc.h>

#include "tracepoints.h"

#ifdef KUTAP_HAVE_TRACE_EVENTS_NET_H
#include <trace/events/net.h>
#endif
#if defined(KUTAP_HAVE_TRACE_EVENTS_TCP_H) && defined(CONFIG_INET)
#include <net/af_unix.h>
#include <trace/events/sock.h>
#include <trace/events/tcp.h>
#endif
#if defined(KUTAP_HAVE_TRACE_EVENTS_BLOCK_H) && defined(CONFIG_BLOCK)
#include <trace/events/block.h>
#endif
#ifdef KUTAP_HAVE_TRACE_EVENTS_LOCK_H
#include <trace/events/lock.h>
#endif
#ifdef KUTAP_HAVE_TRACE_EVENTS_WRITEBACK_H
struct dirty_throttle_control;
struct folio;
struct wb_writeback_work;
#include <trace/events/writeback.h>
#endif

/* FEATURE VM_FLAGS_MOD */
static void try_vm_flags_mod(struct vm_area_struct *vma)
{
	vm_flags_mod(vma, VM_DONTCOPY, VM_MAYWRITE);
}

/* FEATURE LAZY_VMALLOC register_die_notifier unregister_die_notifier */
static void try_lazy_vmalloc(void)
{
	vmalloc_sync_mappings();
}

/* FEATURE UNDERSCORE_STATE */
static unsigned int try_underscore_state(struct task_struct *task)
{
	return task->__state;
}

/* FEATURE RH_EXEC_ID */
static u64 try_rh_exec_id(struct task_struct *task)
{
	return task->task_struct_rh->self_exec_id;
}

/* FEATURE CGROUP_ID */
static u64 try_cgroup_id(struct task_struct *task)
{
	struct cgroup *cgroup = cgroup_parent(task->cgroups->dfl_cgrp);

	return cgroup->kn->id + cgroup->kn->hash + cgroup->level + cgroup->root->hierarchy_id;
}

/* FEATURE LOCKDOWN security_locked_down */
static int try_lockdown(void)
{
	return security_locked_down(LOCKDOWN_PERF);
}

/* FEATURE OLD_LOCKDOWN __kernel_is_locked_down */
static bool try_old_lockdown(void)
{
	return __kernel_is_locked_down(NULL, false);
}

/* FEATURE PERF perf_event_create_kernel_counter perf_event_release_kernel */
static void try_overflow(struct perf_event *event, struct perf_sample_data *data,
			 struct pt_regs *regs)
{
	if (event->state == PERF_EVENT_STATE_ACTIVE && event->overflow_handler_context)
		event->pmu->read(event);
	local64_read(&event->count);
	perf_event_release_kernel(
		perf_event_create_kernel_counter(&event->attr, 0, NULL, try_overflow, NULL));
}

/* FEATURE KPROBES register_kprobe unregister_kprobes */
static int try_kprobes(struct kprobe *probe, struct pt_regs *regs)
{
	probe->pre_handler = try_kprobes;
	unregister_kprobe(probe);
	return register_kprobe(probe);
}

/* FEATURE CPUFREQ cpufreq_quick_get */
static unsigned int try_cpufreq(void)
{
	return cpufreq_quick_get(0);
}

/* FEATURE SKB skb_copy_bits */
static int try_skb(const struct sk_buff *skb, void *to)
{
	return skb_copy_bits(skb, skb_network_offset(skb), to, be16_to_cpu(skb->protocol));
}

/* FEATURE COPY_NOFAULT copy_from_kernel_nofault */
static long try_copy_nofault(void *to, const void *from)
{
	return copy_from_kernel_nofault(to, from, 1);
}

/* FEATURE DESCRIPTORS fget_raw fput d_path sock_create_lite sock_alloc_file siphash_3u64 */
static u64 try_descriptors(struct socket *socket, const struct sk_buff *skb, char *text)
{
	const struct fdtable *table = rcu_dereference_raw(current->files->fdt);
	const struct file *file = sock_alloc_file(socket, table->max_fds, text);
	const struct dentry *dentry = file->f_path.dentry;
	const struct sock *sk = unix_sk(socket->sk)->peer;
	const struct unix_address *address = unix_sk(sk)->addr;
	const struct tcp_sock *tcp = tcp_sk(sk);

	sock_create_lite(0, 0, 0, &socket);
	d_path(&file->f_path, text, address->len + address->name->sun_path[0]);
	return atomic_read(&current->files->count) + !current->task_works + !table->fd[0] +
	       file_count(fget_raw(0)) + !dentry->d_op->d_dname + sizeof(dentry->d_seq) +
	       dentry->d_name.hash_len + refcount_read(&address->refcnt) + pid_nr(sk->sk_peer_pid) +
	       sk->sk_kern_sock + sk->sk_max_ack_backlog + (sk->sk_userlocks & SOCK_BINDPORT_LOCK) +
	       sock_flag(sk, SOCK_DONE) + sock_net(sk)->ns.inum + !inet_csk(sk)->icsk_ulp_ops +
	       inet_csk(sk)->icsk_bind_hash->fastreuse + tcp->rcv_nxt + tcp->copied_seq +
	       tcp->write_seq + TCP_SKB_CB(skb)->end_seq + TCP_SKB_CB(skb)->tcp_flags;
}

/* FEATURE BLOCK */
static u64 try_block(struct request *request, struct bio *bio, struct gendisk *disk)
{
	return bio_dev(bio) + bio_sectors(bio) + bio->bi_iter.bi_sector + bio_op(bio) +
	       (bio->bi_opf & REQ_PREFLUSH) + disk_devt(disk) + blk_rq_pos(request) +
	       blk_rq_bytes(request) + blk_rq_is_passthrough(request) + req_op(request);
}

/* FEATURE RQ_DISK */
static struct gendisk *try_rq_disk(struct request *request)
{
	return request->rq_disk;
}

/* FEATURE BDI */
static char try_bdi(struct inode *inode, struct bdi_writeback *writeback)
{
	return inode_to_bdi(inode)->dev_name[0] + writeback->bdi->dev_name[0];
}

/* FEATURE FOLIO */
static long try_folio(struct folio *folio)
{
	return folio_nr_pages(folio);
}

/* FEATURE MEMCG */
static long try_memcg(struct mem_cgroup *memcg)
{
	return page_counter_read(&memcg->memory) + memcg->memory.max + memcg->swap.high +
	       memory_cgrp_id + !memcg->css.parent + memcg->memsw.max;
}

/* FEATURE MEMSTALL */
static int try_memstall(void)
{
	return current->in_memstall + current->psi_flags;
}

/* FEATURE CONTENTION siphash_1u64 */
static void *try_contention(void)
{
	return LCB_F_SPIN | LCB_F_MUTEX | LCB_F_RT | LCB_F_PERCPU ? &current->mm->mmap_lock : NULL;
}

/* FEATURE RCU_SOCKETS */
static void *try_rcu_sockets(struct socket *socket)
{
	/* The wait queue moved into the socket when that came to be freed through RCU. */
	return &socket->wq.wait;
}

/* FEATURE SENDPAGE */
static void *try_sendpage(const struct proto_ops *operations)
{
	return operations->sendpage;
}

/* FEATURE CPUSTAT kernel_cpustat */
static u64 try_cpustat(void)
{
	return kcpustat_this_cpu->cpustat[CPUTIME_STEAL];
}

/* FEATURE SYSTEM_DFL_WQ system_dfl_wq */
static void *try_system_dfl_wq(void)
{
	return system_dfl_wq;
}

/* FEATURE HRTIMER_SETUP hrtimer_setup */
static enum hrtimer_restart try_hrtimer_setup(struct hrtimer *timer)
{
	hrtimer_setup(timer, try_hrtimer_setup, CLOCK_MONOTONIC, HRTIMER_MODE_REL_HARD);
	return HRTIMER_NORESTART;
}

/* FEATURE VM_EVENTS vm_event_states */
static unsigned long try_vm_events(void)
{
	return this_cpu_read(vm_event_states.event[PGFAULT]);
}

/* FEATURE PID_IDR init_pid_ns idr_get_next pid_task */
static struct task_struct *try_pid_idr(int *next)
{
	return pid_task(idr_get_next(&init_pid_ns.idr, next), PIDTYPE_PID);
}

/* FEATURE STACKS stack_trace_save kthread_use_mm kthread_unuse_mm */
static unsigned int try_stacks(struct mm_struct *mm, unsigned long *addresses)
{
	kthread_use_mm(mm);
	kthread_unuse_mm(mm);
	return stack_trace_save(addresses, 1, 0);
}

/* FEATURE MMPUT_ASYNC mmput_async */
static void try_mmput_async(struct mm_struct *mm)
{
	mmput_async(mm);
}

/* FEATURE SIG_ON_UACCESS_ERR */
static bool try_sig_on_uaccess_err(const struct task_struct *task)
{
	return task->thread.sig_on_uaccess_err;
}

/* FEATURE PREEMPT_NOTIFIERS preempt_notifier_inc preempt_notifier_dec */
static void try_preempt_notifiers(struct preempt_notifier *notifier)
{
	preempt_notifier_inc();
	hlist_add_head(&notifier->link, &current->preempt_notifiers);
}

/* FEATURE NOHZ_FULL tick_nohz_full_mask tick_nohz_full_running context_tracking_key */
static bool try_nohz_full(void)
{
	return tick_nohz_full_cpu(0);
}
