// SPDX-License-Identifier: GPL-2.0-only
/* TCP and UDP packets, known by a hash of their first bytes so that two hosts' traces can pair. */
#include "recording.h"

#if defined(KUTAP_HAVE_SKB) && defined(KUTAP_HAVE_TRACE_EVENTS_NET_H)

#include <linux/ipv6.h>
#include <linux/tcp.h>
#include <linux/udp.h>
#include <trace/events/net.h>

#define HASHED_WORDS 8
#define IP_FRAGMENT_OFFSET 0x1fff

/* Negative unless this is the start of a TCP or UDP packet. */
static int payload_offset(const struct sk_buff *skb, int offset)
{
	union {
		struct iphdr ip;
		struct ipv6hdr ipv6;
		struct tcphdr tcp;
	} header;
	u8 protocol;

	if (skb->protocol == htons(ETH_P_IP)) {
		if (skb_copy_bits(skb, offset, &header, sizeof(header.ip)) ||
		    header.ip.frag_off & htons(IP_FRAGMENT_OFFSET))
			return -1;
		protocol = header.ip.protocol;
		offset += header.ip.ihl * 4;
	} else if (skb->protocol == htons(ETH_P_IPV6)) {
		if (skb_copy_bits(skb, offset, &header, sizeof(header.ipv6)))
			return -1;
		protocol = header.ipv6.nexthdr;
		offset += sizeof(header.ipv6);
	} else {
		return -1;
	}
	if (protocol == IPPROTO_UDP)
		return offset + sizeof(struct udphdr);
	if (protocol != IPPROTO_TCP || skb_copy_bits(skb, offset, &header, sizeof(header.tcp)))
		return -1;
	return offset + header.tcp.doff * 4;
}

static void record_packet(void *data, u32 event, const struct sk_buff *skb, int network_offset)
{
	/* Every CPU's writer has the same recording. */
	const struct kutap_ioc_configure *config = &kutap_this_writer(data)->recording->config;
	int i, offset = network_offset < 0 ? -1 : payload_offset(skb, network_offset);
	u32 words[HASHED_WORDS], mask[KUTAP_PACKET_FILTER_BYTES / 4], hash = 0, masked = 0;

	if (offset < 0 || skb_copy_bits(skb, offset, words, sizeof(words)))
		return;
	memcpy(mask, config->packet_mask, sizeof(mask));
	for (i = 0; i < ARRAY_SIZE(mask); i++)
		masked ^= words[i] & mask[i];
	for (i = 0; i < HASHED_WORDS; i++)
		hash ^= words[i];
	if (masked == config->packet_match)
		kutap_record_word(data, event, hash);
}

static void on_receive(void *data, struct sk_buff *skb)
{
	record_packet(data, KUTAP_ENTRY_PACKET_RX, skb, 0);
}

/* By net_dev_xmit the packet may have been freed. */
static void on_transmit(void *data, const struct sk_buff *skb, const struct net_device *device)
{
	record_packet(data, KUTAP_ENTRY_PACKET_TX, skb, skb_network_offset(skb));
}

static const struct kutap_probe probes[] = {
	KUTAP_PROBE(netif_receive_skb, on_receive),
	KUTAP_PROBE(net_dev_start_xmit, on_transmit),
	{},
};

const struct kutap_hook kutap_packet_hook = { .probes = probes };

#else

const struct kutap_hook kutap_packet_hook;

#endif
