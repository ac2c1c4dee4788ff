// A gateway on two DPDK ports, whose cells leave at their departure times. It needs a FastClick that
// was configured with --enable-dpdk, and two CPUs, both of which poll. As root, at site A:
//
//   click --dpdk -l 2,3 -- configs/dpdk.click KEY=a.key PEER="$(cat b.pub)"
//
// Thread 0 reads both ports, routes and seals. Thread 1 only sends on the WAN. The peer can run this
// file too, or `surelink run`. docs/composing.md says which guarantees hold.
//
// Isolate both CPUs: thread 1 has no real-time priority, so any other program stalls it. Departures
// have secret offsets, but not the secret distances and pauses of strict timing. The graph has no
// IPv6, and none of the host's guards.
//
// To try it without a NIC or huge pages, take two devices that are set up as ethernet.click says:
//
//     click --dpdk -l 0,1 --no-huge --no-pci -m 512 \
//         --vdev=net_af_packet0,iface=lan0 --vdev=net_af_packet1,iface=wan0 -- \
//         configs/dpdk.click KEY=a.key PEER="$(cat b.pub)" \
//         LAN_MAC="$(cat /sys/class/net/lan0/address)" WAN_MAC="$(cat /sys/class/net/wan0/address)"
//
// On a machine that keeps up, nearly all of departures.lateness is in its first count, and
// departures.stalls, departures.drops, to_wan.dropped and path/scheduler.missed_slots are zero.
// Stalls mean that something else runs on thread 1's CPU. Missed slots without stalls mean that
// thread 0 is overloaded: raise LEAD, or lower the rate.
//
// It has been run on FastClick's commit 93ca5a6d with DPDK 22.11. Surelink's configure finds DPDK's
// flags with pkg-config, unless DPDK_CFLAGS is set, and examples/package/Makefile has the lines
// that a package of your own needs. The tests need a FastClick with --enable-simtime.

require(library surelink.click);
require(library ethernet.click);

define($LAN_PORT 0, $LAN_ADDRESS 10.1.0.1, $LAN_NETWORK 10.1.0.0/24, $LAN_MAC 02:00:00:00:01:01,
       $WAN_PORT 1, $WAN_ADDRESS 192.0.2.2, $NEXT_HOP 192.0.2.1, $WAN_MAC 02:00:00:00:01:02,
       $PORT 4500, $PEER_ADDRESS 198.51.100.2, $PEER_PORT 4500, $REMOTE 10.2.0.0/24,
       $RATE 10Mbps, $CONGESTION delay, $MIN_RATE 200kbps, $SLOT 1ms, $LEAD 2ms,
       $PACKET_SIZE 1400, $MIN_PACKET_SIZE 576, $JITTER 10ms); // an eighth of SLOT is the most used

// ARP and IPv4 on one port, with these addresses.
//
//   input 0   frames that have come in      output 0   their IP packets, checked
//   input 1   IP packets for a next hop     output 1   frames to send
elementclass Link {
    $address, $mac |

    input[0] -> HostEtherFilter($mac) -> kind :: Classifier(12/0806 20/0001, 12/0806 20/0002, 12/0800);
    kind[0] -> ARPResponder($address $mac) -> [1]output;
    kind[1] -> [1]arp :: ARPQuerier($address, $mac);
    kind[2] -> DropBroadcasts -> Strip(14) -> CheckIPHeader -> [0]output;
    input[1] -> [0]arp -> [1]output;
}

lan :: Link($LAN_ADDRESS, $LAN_MAC);
wan :: Link($WAN_ADDRESS, $WAN_MAC);
table :: StaticIPLookup($LAN_ADDRESS/32 0, $LAN_NETWORK 1, 0.0.0.0/0 2);
route :: SurelinkRoute($REMOTE, BYPASS 0.0.0.0/0);
path :: SurelinkPath(RATE $RATE, SLOT $SLOT, LEAD $LEAD, CONGESTION $CONGESTION, MIN_RATE $MIN_RATE,
                     PROBES 2%, PACKET_SIZE $PACKET_SIZE, MIN_PACKET_SIZE $MIN_PACKET_SIZE,
                     PEER "$PEER", ENDPOINT $PEER_ADDRESS:$PEER_PORT);

// The ports. Neither output may block, and the WAN's must not gather a burst. Without CLEAR, a packet
// arrives with an earlier one's annotations, and what the LAN sent could pass for the peer's address.
from_lan :: FromDPDKDevice($LAN_PORT, MAC $LAN_MAC, MAXTHREADS 1, THREADOFFSET 0,
                           CLEAR true) -> [0]lan;
from_wan :: FromDPDKDevice($WAN_PORT, MAC $WAN_MAC, MAXTHREADS 1, THREADOFFSET 0,
                           CLEAR true) -> [0]wan;
lan[1] -> to_lan :: ToDPDKDevice($LAN_PORT, BLOCKING false);
wan[1] -> departures :: DepartureQueue(THREAD 1, JITTER $JITTER)
    -> to_wan :: ToDPDKDevice($WAN_PORT, BURST 1, BLOCKING false);

// The router.
lan[0] -> table;
table[0] -> RouterHost($LAN_ADDRESS) -> table;
table[1] -> FixIPSrc($LAN_ADDRESS) -> ttl_in :: DecIPTTL -> size :: IPFragmenter(1500) -> [1]lan;
table[2] -> FixIPSrc($LAN_ADDRESS) -> ttl_out :: DecIPTTL -> [0]route[0] -> CheckIPHeader -> table;
ttl_in[1] -> expired :: ICMPError($LAN_ADDRESS, timeexceeded) -> table;
ttl_out[1] -> expired;
size[1] -> ICMPError($LAN_ADDRESS, unreachable, needfrag, MTU 1500) -> table;

// Nothing that a LAN host does may put a packet on the WAN. So other destinations are refused, and on
// the WAN the gateway answers only ARP.
route[2] -> ICMPError($LAN_ADDRESS, unreachable, net) -> table;

// The surelink.
route[1]
    -> [0]path[0]
    -> UDPIPEncap($WAN_ADDRESS, $PORT, $PEER_ADDRESS, $PEER_PORT, CHECKSUM true)
    -> SetIPAddress($NEXT_HOP)
    -> [1]wan;
wan[0]
    -> IPClassifier(dst host $WAN_ADDRESS and ip unfrag and dst udp port $PORT)
    -> StripIPHeader
    -> Strip(8)
    -> keys :: SurelinkKeys("$KEY")
    -> [1]path[1]
    -> [1]route;
