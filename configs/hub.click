// A gateway with two peers on one port: gateway A of the seven-node testbed. Each peer can run
// site-to-site.click, whose header says how to set up. As root:
//
//   click configs/hub.click KEY=a.key PEER_B="$(cat b.pub)" PEER_C="$(cat c.pub)"

require(library surelink.click);

define($DEVICE sl0, $ADDRESS 10.9.0.1/24, $PORT 4500, $TIMING strict,
       $ENDPOINT_B 198.51.100.2:4500, $REMOTE_B 10.9.0.2/32 10.2.0.0/24, $RATE_B 10Mbps,
       $ENDPOINT_C 203.0.113.2:4500, $REMOTE_C 10.9.0.3/32, $RATE_C 10Mbps,
       $CONGESTION delay, $REPAIR auto, $MIN_RATE 200kbps, $SLOT 1ms, $PACKET_SIZE 1400);

tun :: SurelinkTun($DEVICE, ADDRESSES "$ADDRESS", ROUTES "$REMOTE_B $REMOTE_C");
route :: SurelinkRoute($REMOTE_B, $REMOTE_C);
keys :: SurelinkKeys("$KEY");
socket :: SurelinkSocket($PORT, TIMING $TIMING, LAN_DEVICES $DEVICE);

// Each path runs at its own rate, whether or not there is traffic for that peer.
b :: SurelinkPath(RATE $RATE_B, SLOT $SLOT, LEAD 2ms, CONGESTION $CONGESTION, MIN_RATE $MIN_RATE,
                  REPAIR $REPAIR,
                  PACKET_SIZE $PACKET_SIZE, PEER "$PEER_B", ENDPOINT $ENDPOINT_B);
c :: SurelinkPath(RATE $RATE_C, SLOT $SLOT, LEAD 2ms, CONGESTION $CONGESTION, MIN_RATE $MIN_RATE,
                  REPAIR $REPAIR,
                  PACKET_SIZE $PACKET_SIZE, PEER "$PEER_C", ENDPOINT $ENDPOINT_C);

tun -> [0]route[0] -> tun;
socket -> keys;

route[1] -> [0]b[0] -> socket;
keys[0] -> [1]b[1] -> [1]route;

route[2] -> [0]c[0] -> socket;
keys[1] -> [1]c[1] -> [2]route;
