// SPDX-License-Identifier: GPL-2.0-only
#include "recording.h"

#ifdef KUTAP_HAVE_DESCRIPTORS

#include <linux/dcache.h>
#include <linux/random.h>
#include <linux/siphash.h>
#include <net/inet_hashtables.h>
#include <net/ipv6.h>

#include "resources.h"

#define TEXT_BYTES (KUTAP_RECORD_MAX_PAYLOAD * 8)
#define RENAME_TRIES 3

/* Ids are hashed with this, so that they give away no kernel address. */
static siphash_key_t id_key;

void kutap_resources_init(void)
{
	get_random_bytes(&id_key, sizeof(id_key));
}

/* connect() marks the ports that it picks. The bucket may be freed meanwhile. */
static bool has_port_from_connect(const struct sock *sk)
{
	const struct inet_bind_bucket *bucket = READ_ONCE(inet_csk(sk)->icsk_bind_hash);
	signed char fastreuse;

	return bucket && !kutap_read_kernel(&fastreuse, &bucket->fastreuse, sizeof(fastreuse)) &&
	       fastreuse < 0;
}

/* An accepted socket inherits its listener's backlog, which may be 0, but not its bind(). */
static u32 tcp_side(const struct sock *sk)
{
	if (READ_ONCE(sk->sk_max_ack_backlog))
		return KUTAP_RESOURCE_ACCEPTED;
	return sk->sk_userlocks & SOCK_BINDPORT_LOCK || has_port_from_connect(sk)
		       ? KUTAP_RESOURCE_CONNECTED
		       : 0;
}

static const struct unix_address *unix_address(const struct sock *sk)
{
	/* Pairs with the release in bind() and connect(). It lasts as long as the socket. */
	return sk ? smp_load_acquire(&unix_sk(sk)->addr) : NULL;
}

/* An accepted socket shares its listener's address. A client may have one of its own. */
static u32 unix_side(const struct sock *sk)
{
	const struct sock *peer = kutap_unix_peer(sk);
	const struct unix_address *own = unix_address(sk), *other = unix_address(peer);

	if (!peer || (!own && !other))
		return 0;
	if (!other || (own && refcount_read(&own->refcnt) > 1))
		return KUTAP_RESOURCE_ACCEPTED;
	return !own || refcount_read(&other->refcnt) > 1 ? KUTAP_RESOURCE_CONNECTED : 0;
}

u32 kutap_socket_side(const struct sock *sk)
{
	if (READ_ONCE(sk->sk_state) == TCP_LISTEN)
		return KUTAP_RESOURCE_LISTENING;
	return sk->sk_family == AF_UNIX ? unix_side(sk) : tcp_side(sk);
}

static void describe_tcp(const struct sock *sk, struct kutap_description *description)
{
	u8 *addresses = description->payload.tcp.addresses;

	/* Unlike sk_num, this is kept once the connection has closed. */
	description->payload.tcp.local_port = ntohs(inet_sk(sk)->inet_sport);
	description->payload.tcp.remote_port = ntohs(sk->sk_dport);
	description->payload.tcp.network_namespace = sock_net(sk)->ns.inum;
#if IS_ENABLED(CONFIG_IPV6)
	if (sk->sk_family == AF_INET6 && !ipv6_addr_v4mapped(&sk->sk_v6_rcv_saddr)) {
		description->type = KUTAP_TYPE_TCP6;
		memcpy(addresses, &sk->sk_v6_rcv_saddr, sizeof(struct in6_addr));
		memcpy(addresses + sizeof(struct in6_addr), &sk->sk_v6_daddr,
		       sizeof(struct in6_addr));
		return;
	}
#endif
	description->type = KUTAP_TYPE_TCP4;
	memcpy(addresses, &sk->sk_rcv_saddr, sizeof(__be32));
	memcpy(addresses + sizeof(__be32), &sk->sk_daddr, sizeof(__be32));
}

/* A path ends at its first zero. An abstract name begins with one, and each is shown as '@'. */
static void name_unix(const struct unix_address *address, struct kutap_description *description)
{
	const char *path = address->name->sun_path;
	int i, bytes = clamp_t(int, address->len - (int)sizeof(sa_family_t), 0, UNIX_PATH_MAX);

	for (i = 0; i < bytes && (path[i] || !path[0]); i++)
		description->name[i] = path[i] ?: '@';
	description->name_bytes = i;
}

/* With the processes in the hash, a reused id is rare even if its socket's close was not seen. */
static u64 unix_id(const struct sock *sk, const struct sock *peer)
{
	u64 pids = peer ? (u64)pid_nr(sk->sk_peer_pid) << 32 | pid_nr(peer->sk_peer_pid) : 0;

	return siphash_3u64((unsigned long)sk, (unsigned long)peer, pids, &id_key) ?: 1;
}

static void describe_unix(const struct sock *sk, struct kutap_description *description)
{
	const struct sock *peer = kutap_unix_peer(sk);
	const struct unix_address *address =
		unix_address(description->flags & KUTAP_RESOURCE_CONNECTED ? peer : sk);

	description->type = KUTAP_TYPE_UNIX;
	description->payload.local.id = unix_id(sk, peer);
	/* sk_peer_pid can change only until the socket is connected. */
	if (peer) {
		description->payload.local.peer_id = unix_id(peer, sk);
		description->payload.local.peer_pid = pid_nr(sk->sk_peer_pid);
	}
	if (address && description->flags)
		name_unix(address, description);
}

/* `side` is 0 unless the caller knows it. */
static void describe_socket(const struct sock *sk, u32 side, struct kutap_description *description)
{
	memset(description, 0, offsetof(typeof(*description), name));
	description->flags = side ?: kutap_socket_side(sk);
	if (sk->sk_family == AF_UNIX)
		describe_unix(sk, description);
	else
		describe_tcp(sk, description);
}

/* Odd during a rename. The kernel's own readers would take a sleeping lock with PREEMPT_RT. */
static unsigned int dentry_sequence(const struct dentry *dentry)
{
	/* Pairs with write_seqcount_end(). Every kind of seqcount begins with its counter. */
	return smp_load_acquire((const unsigned int *)&dentry->d_seq);
}

/* Fills the buffer from its end, and gives where the text begins. NULL if a rename got between. */
static char *try_path_end(const struct dentry *dentry, char *buffer, char *start)
{
	while (start > buffer && !IS_ROOT(dentry)) {
		unsigned int sequence = dentry_sequence(dentry);
		const struct dentry *parent = READ_ONCE(dentry->d_parent);
		const char *name = (const char *)READ_ONCE(dentry->d_name.name);
		size_t length = 0;

		while (length < NAME_MAX && READ_ONCE(name[length]))
			length++;
		while (length && start > buffer)
			*--start = READ_ONCE(name[--length]);
		if (start > buffer)
			*--start = '/';
		/* The name is read before the sequence is again. */
		smp_rmb();
		if (sequence & 1 || sequence != dentry_sequence(dentry))
			return NULL;
		dentry = parent;
	}
	return start;
}

/* As much of the path within its file system as fits. It takes no lock. */
static void name_by_path_end(const struct dentry *dentry, struct kutap_description *description)
{
	char *end = description->name + sizeof(description->name), *start = NULL;
	int tries;

	rcu_read_lock();
	for (tries = 0; tries < RENAME_TRIES && !start; tries++)
		start = try_path_end(dentry, description->name, end);
	rcu_read_unlock();
	description->flags |= KUTAP_RESOURCE_NAME_CUT;
	description->name_bytes = start ? end - start : 0;
	memmove(description->name, end - description->name_bytes, description->name_bytes);
}

static void name_by_path(const struct path *path, struct kutap_description *description)
{
	/* With PREEMPT_RT d_path() may sleep, and before 6.13 a probe must not. */
	const char *text = IS_ENABLED(CONFIG_PREEMPT_RT) && !preemptible()
				   ? ERR_PTR(-EAGAIN)
				   : d_path(path, description->name, sizeof(description->name));

	if (IS_ERR(text))
		return name_by_path_end(path->dentry, description);
	description->name_bytes = strlen(text);
	memmove(description->name, text, description->name_bytes);
}

/* Sockets, pipes, epoll, eventfd and the like make up a name when asked. */
static bool has_path(const struct file *file)
{
	const struct dentry_operations *operations = file->f_path.dentry->d_op;

	return !operations || !operations->d_dname;
}

static bool is_named(const struct file *file, const struct sock *sk)
{
	if (sk)
		return kutap_is_tcp(sk) || kutap_is_unix_stream(sk);
	return S_ISFIFO(file_inode(file)->i_mode) || has_path(file);
}

bool kutap_describe_file(const struct file *file, const struct sock *sk,
			 struct kutap_description *description)
{
	const struct inode *inode = file_inode(file);

	if (!is_named(file, sk))
		return false;
	if (sk) {
		describe_socket(sk, 0, description);
		return true;
	}
	memset(description, 0, offsetof(typeof(*description), name));
	description->type = S_ISFIFO(inode->i_mode) ? KUTAP_TYPE_PIPE : KUTAP_TYPE_FILE;
	description->payload.file.inode = inode->i_ino;
	description->payload.file.device =
		S_ISBLK(inode->i_mode) ? inode->i_rdev : inode->i_sb->s_dev;
	if (has_path(file))
		name_by_path(&file->f_path, description);
	return true;
}

/* Returns the slot that it took: a free one if it can, or else either. */
static u32 define(struct kutap_writer *writer, u64 now, struct kutap_description *description,
		  u32 slot, u64 key)
{
	u32 at, bytes = description->name_bytes;

	if (writer->resource_cache[slot] && (!writer->resource_cache[slot ^ 1] || now & 1))
		slot ^= 1;
	if (bytes)
		memset(description->name + bytes, 0, round_up(bytes, 8) - bytes);
	for (at = 0; at < bytes; at += TEXT_BYTES)
		kutap_ring_put_record(&writer->ring, now, KUTAP_RECORD_TEXT, 0,
				      (const u64 *)&description->name[at],
				      DIV_ROUND_UP(min_t(u32, bytes - at, TEXT_BYTES), 8), 0);
	kutap_ring_put_record(&writer->ring, now, KUTAP_RECORD_RESOURCE,
			      KUTAP_RESOURCE_ARG(slot, description->type, description->flags),
			      (const u64 *)&description->payload, sizeof(description->payload) / 8,
			      0);
	writer->resource_cache[slot] = key;
	return slot;
}

static noinline u32 define_socket(struct kutap_writer *writer, u64 now, const struct sock *sk,
				  u32 side, u32 slot, u64 key)
{
	struct kutap_description description __uninitialized;

	describe_socket(sk, side, &description);
	slot = define(writer, now, &description, slot, key);
	writer->is_watched[slot] =
		writer->times_requests && sk->sk_family != AF_UNIX &&
		kutap_requests_watch_tcp(writer->recording, sk, description.flags);
	return slot;
}

u32 kutap_socket_slot(struct kutap_writer *writer, u64 now, const struct sock *sk, u32 side)
{
	u32 slot = 0;
	u64 key = 0; /* stays so until it is connected, since its name can still change */

	if (sk->sk_family != AF_UNIX && sk->sk_dport) {
		key = kutap_tcp_key(sk);
		slot = kutap_tcp_slot(sk);
	} else if (sk->sk_family == AF_UNIX && kutap_unix_peer(sk)) {
		u64 inode =
			SOCK_INODE(sk->sk_socket)->i_ino; /* from a counter, so not soon reused */

		key = (inode << 32) + (unsigned long)sk;
		slot = inode % KUTAP_RESOURCE_SLOTS;
	}
	if (key && kutap_find_slot(writer, key, &slot))
		return slot;
	/* A search that fails ends beside the key's own slot. */
	return define_socket(writer, now, sk, side, slot ^ 1, key);
}

/* It changes when the file is renamed or deleted, though not when a folder above it is. */
static u64 file_key(const struct file *file)
{
	const struct dentry *dentry = file->f_path.dentry;
	const struct inode *inode = file_inode(file);

	return ((u64)inode->i_generation << 32 ^ inode->i_ino) * GOLDEN_RATIO_64 +
	       READ_ONCE(dentry->d_name.hash_len) + d_unhashed(dentry) + (unsigned long)inode +
	       (unsigned long)file->f_path.mnt * 3;
}

static u32 file_slot(const struct file *file)
{
	return hash_ptr(file_inode(file), ilog2(KUTAP_RESOURCE_SLOTS));
}

static void put_use(struct kutap_writer *writer, u64 now, u32 slot)
{
	kutap_ring_put(&writer->ring, now, KUTAP_RECORD(KUTAP_RECORD_USE, slot, 0), 1);
}

static noinline u64 define_and_use(struct kutap_writer *writer, const struct file *file, u64 key)
{
	struct kutap_description description;
	u64 now;

	/* The writer stays this CPU's, but interrupts may fill its block meanwhile. */
	preempt_disable();
	local_irq_enable();
	kutap_describe_file(file, NULL, &description);
	local_irq_disable();
	preempt_enable();
	now = kutap_ticks(writer);
	if (kutap_reserve(writer, now, KUTAP_CLASS_OTHER))
		put_use(writer, now, define(writer, now, &description, file_slot(file), key));
	return now;
}

u64 kutap_record_use(struct kutap_writer *writer, u64 now, const struct file *file,
		     const struct sock *sk)
{
	u32 slot = file_slot(file);

	if (!is_named(file, sk) || !kutap_reserve(writer, now, KUTAP_CLASS_OTHER))
		return now;
	if (sk)
		slot = kutap_socket_slot(writer, now, sk, 0);
	else if (!kutap_find_slot(writer, file_key(file), &slot))
		return define_and_use(writer, file, file_key(file));
	put_use(writer, now, slot);
	return now;
}

#endif
