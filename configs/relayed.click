// A gateway with two paths to its peer: one direct, and one through a third gateway, which runs
// relay.click. The header of site-to-site.click says how to set up. As root, at site A:
//
//   click -u a.sock configs/relayed.click KEY=a.key PEER="$(cat b.pub)" RELAY="$(cat c.pub)" &
//   surelink monitor a.sock
//
// The monitor shares the flows by the two paths' rates, and leaves one that is bad. With WEIGHTS='1 0',
// the relayed path carries flows only while the direct one is not good.

require(library surelink.click);

define($DEVICE sl0, $INSIDE 10.9.0.1, $PORT 4500, $TIMING strict, $WEIGHTS 1 1,
       $ENDPOINT 198.51.100.2:4500, $PEER_INSIDE 10.9.0.2, $REMOTE 10.2.0.0/24, $RATE 5Mbps,
       $RELAY_ENDPOINT 203.0.113.2:4500, $RELAY_INSIDE 10.9.0.3, $RELAY_RATE 4Mbps,
       $RELAYED_RATE 3Mbps,             // it must fit within each of the two tunnels
       $CONGESTION delay, $REPAIR auto, $MIN_RATE 200kbps, $PROBES 2%, $SLOT 1ms, $PACKET_SIZE 1400);

tun :: SurelinkTun($DEVICE, ADDRESSES "$INSIDE/24", ROUTES "$REMOTE");
route :: SurelinkRoute($PEER_INSIDE/32 $REMOTE, $RELAY_INSIDE/32);
split :: ConsistentHashSplit($WEIGHTS);
wrap :: SurelinkRelay($INSIDE, $PORT);
keys, relayed_keys :: SurelinkKeys("$KEY");
socket :: SurelinkSocket($PORT, TIMING $TIMING, LAN_DEVICES $DEVICE);

direct :: SurelinkPath(RATE $RATE, SLOT $SLOT, CONGESTION $CONGESTION, MIN_RATE $MIN_RATE,
                       REPAIR $REPAIR, PROBES $PROBES, PACKET_SIZE $PACKET_SIZE,
                       PEER "$PEER", PATH 0, ENDPOINT $ENDPOINT);
relayed :: SurelinkPath(RATE $RELAYED_RATE, SLOT $SLOT, CONGESTION $CONGESTION, MIN_RATE $MIN_RATE,
                        REPAIR $REPAIR, PROBES $PROBES, PACKET_SIZE $PACKET_SIZE,
                        PEER "$PEER", PATH 1, ENDPOINT $PEER_INSIDE:$PORT);
relay :: SurelinkPath(RATE $RELAY_RATE, SLOT $SLOT, CONGESTION $CONGESTION, MIN_RATE $MIN_RATE,
                      REPAIR $REPAIR, PROBES $PROBES, PACKET_SIZE $PACKET_SIZE,
                      PEER "$RELAY", ENDPOINT $RELAY_ENDPOINT);

tun -> [0]route[0] -> tun;
socket -> keys;

route[1] -> split;
split[0] -> [0]direct[0] -> socket;
keys[0] -> [1]direct[1] -> [1]route;

// The relayed path's cells are inner packets of the tunnel to the relay.
split[1] -> [0]relayed[0] -> [0]wrap[0] -> [0]relay;
wrap[1] -> relayed_keys -> [1]relayed[1] -> [1]route;

route[2] -> [0]relay[0] -> socket;
keys[1] -> [1]relay[1] -> [1]wrap[2] -> [2]route;
