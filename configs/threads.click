// A gateway with two paths on three threads, for a Click with multithreading. Both ends run this
// file; the header of site-to-site.click says how to set up. As root, at site A:
//
//   click -j 3 configs/threads.click KEY=a.key PEER="$(cat b.pub)" \
//       ENDPOINT_0=198.51.100.2:4500 ENDPOINT_1=198.51.100.2:4501
//
// Thread 0 reads and writes the LAN. Each path has a thread, a port and a sender thread of its own.

require(library surelink.click);

define($DEVICE sl0, $ADDRESS 10.9.0.1/24, $REMOTE 10.9.0.2/32 10.2.0.0/24, $RATE 1Gbps);

elementclass PathWithSocket {
    $number, $port, $endpoint |
    socket :: SurelinkSocket($port, TIMING relaxed, LAN_DEVICES $DEVICE);
    path :: SurelinkPath(RATE $RATE, SLOT 1ms, LEAD 2ms, CONGESTION delay, MIN_RATE 200kbps,
                         PROBES 2%, PEER "$PEER", PATH $number, ENDPOINT $endpoint);
    input -> [0]path[0] -> socket -> SurelinkKeys("$KEY") -> [1]path[1] -> output;
}

tun :: SurelinkTun($DEVICE, ADDRESSES "$ADDRESS", ROUTES "$REMOTE", BUDGET 0.9);
route :: SurelinkRoute($REMOTE);

tun -> [0]route[1] -> split :: ConsistentHashSplit;
split[0] -> first :: PathWithSocket(0, 4500, $ENDPOINT_0) -> [1]route;
split[1] -> second :: PathWithSocket(1, 4501, $ENDPOINT_1) -> [1]route;
route[0] -> tun;

StaticThreadSched(first/socket 1, second/socket 2);
