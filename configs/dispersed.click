// A gateway that sends a share of every packet on each of two paths, so that whoever records one of
// them, and later gets its keys, still reads nothing. Both ends run this file; the header of
// site-to-site.click says how to set up. As root, at site A:
//
//   click configs/dispersed.click KEY=a.key PEER="$(cat b.pub)" \
//       ENDPOINT_0=198.19.0.2:4500 ENDPOINT_1=198.19.1.2:4500 WAN_0=eth0 WAN_1=wwan0
//
// While either path is down, nothing passes. Each names its device, or the host could route both over
// the one link that is left.

require(library surelink.click);

define($DEVICE sl0, $ADDRESS 10.9.0.1/24, $REMOTE 10.9.0.2/32 10.2.0.0/24, $PORT 4500,
       $SCHEME split,                   // scramble is weak, and for comparison only
       $RATE_0 10Mbps, $RATE_1 10Mbps, $CONGESTION delay, $MIN_RATE 200kbps, $TIMING strict);

tun :: SurelinkTun($DEVICE, ADDRESSES "$ADDRESS", ROUTES "$REMOTE");
route :: SurelinkRoute($REMOTE);
disperse :: PathDisperse($SCHEME, TRUSTED 0);
gather :: PathGather($SCHEME);
keys :: SurelinkKeys("$KEY");
socket :: SurelinkSocket($PORT, TIMING $TIMING, LAN_DEVICES $DEVICE);

path0 :: SurelinkDispersedPath(RATE $RATE_0, SLOT 1ms, LEAD 2ms, CONGESTION $CONGESTION,
    MIN_RATE $MIN_RATE, PROBES 2%, PEER "$PEER", PATH 0, ENDPOINT $ENDPOINT_0, DEVICE $WAN_0);
path1 :: SurelinkDispersedPath(RATE $RATE_1, SLOT 1ms, LEAD 2ms, CONGESTION $CONGESTION,
    MIN_RATE $MIN_RATE, PROBES 2%, PEER "$PEER", PATH 1, ENDPOINT $ENDPOINT_1, DEVICE $WAN_1);

// One queue for both, so that it drops whole packets.
tun -> [0]route[1] -> TFCQueue -> disperse;
disperse[0] -> [0]path0[0] -> socket;
disperse[1] -> [0]path1[0] -> socket;

socket -> keys;
keys[0] -> [1]path0[1] -> gather;
keys[1] -> [1]path1[1] -> gather;
gather -> FlowExpand -> [1]route[0] -> tun;
