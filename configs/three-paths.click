// A gateway with three paths to one peer, each through another provider. Both ends run this file;
// the header of site-to-site.click says how to set up. As root, at site A:
//
//   click -u a.sock configs/three-paths.click KEY=a.key PEER="$(cat b.pub)" \
//       ENDPOINT_0=198.19.0.2:4500 ENDPOINT_1=198.19.1.2:4500 ENDPOINT_2=198.19.2.2:4500 &
//   surelink monitor a.sock
//
// The graph itself leaves a path that falls silent. The monitor leaves those that are merely bad.

require(library surelink.click);

define($DEVICE sl0, $ADDRESS 10.9.0.1/24, $REMOTE 10.9.0.2/32 10.2.0.0/24, $PORT 4500,
       $RATE_0 10Mbps, $RATE_1 10Mbps, $RATE_2 10Mbps,
       $CONGESTION delay, $MIN_RATE 200kbps, $PROBES 2%, $SLOT 1ms, $TIMING strict);

tun :: SurelinkTun($DEVICE, ADDRESSES "$ADDRESS", ROUTES "$REMOTE");
route :: SurelinkRoute($REMOTE);
split :: ConsistentHashSplit;
keys :: SurelinkKeys("$KEY");
socket :: SurelinkSocket($PORT, TIMING $TIMING, LAN_DEVICES $DEVICE);

// Each path has its own keys and rate, and runs whether or not flows are hashed to it.
path0 :: SurelinkPath(RATE $RATE_0, SLOT $SLOT, LEAD 2ms, CONGESTION $CONGESTION, MIN_RATE $MIN_RATE,
                      PROBES $PROBES, PEER "$PEER", PATH 0, ENDPOINT $ENDPOINT_0);
path1 :: SurelinkPath(RATE $RATE_1, SLOT $SLOT, LEAD 2ms, CONGESTION $CONGESTION, MIN_RATE $MIN_RATE,
                      PROBES $PROBES, PEER "$PEER", PATH 1, ENDPOINT $ENDPOINT_1);
path2 :: SurelinkPath(RATE $RATE_2, SLOT $SLOT, LEAD 2ms, CONGESTION $CONGESTION, MIN_RATE $MIN_RATE,
                      PROBES $PROBES, PEER "$PEER", PATH 2, ENDPOINT $ENDPOINT_2);

tun -> [0]route[1] -> split;
split[0] -> [0]path0[0] -> socket;
split[1] -> [0]path1[0] -> socket;
split[2] -> [0]path2[0] -> socket;

socket -> keys;
keys[0] -> [1]path0[1] -> [1]route;
keys[1] -> [1]path1[1] -> [1]route;
keys[2] -> [1]path2[1] -> [1]route;
route[0] -> tun;
