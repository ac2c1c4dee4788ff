// The third gateway for two that run relayed.click. It is an ordinary gateway with two measured paths:
// its host forwards the relayed cells, which it cannot read. As root, with net.ipv4.ip_forward=1:
//
//   click configs/relay.click KEY=c.key PEER_A="$(cat a.pub)" PEER_B="$(cat b.pub)"

require(library surelink.click);

define($DEVICE sl0, $ADDRESS 10.9.0.3/24, $PORT 4500, $TIMING strict, $RELAY_RATE 4Mbps,
       $ENDPOINT_A 192.0.2.2:4500, $INSIDE_A 10.9.0.1,
       $ENDPOINT_B 198.51.100.2:4500, $INSIDE_B 10.9.0.2,
       $CONGESTION delay, $REPAIR auto, $MIN_RATE 200kbps, $PROBES 2%, $SLOT 1ms, $PACKET_SIZE 1400);

tun :: SurelinkTun($DEVICE, ADDRESSES "$ADDRESS");
route :: SurelinkRoute($INSIDE_A/32, $INSIDE_B/32);
keys :: SurelinkKeys("$KEY");
socket :: SurelinkSocket($PORT, TIMING $TIMING, LAN_DEVICES $DEVICE);

a :: SurelinkPath(RATE $RELAY_RATE, SLOT $SLOT, CONGESTION $CONGESTION, MIN_RATE $MIN_RATE,
                  REPAIR $REPAIR, PROBES $PROBES, PACKET_SIZE $PACKET_SIZE,
                  PEER "$PEER_A", ENDPOINT $ENDPOINT_A);
b :: SurelinkPath(RATE $RELAY_RATE, SLOT $SLOT, CONGESTION $CONGESTION, MIN_RATE $MIN_RATE,
                  REPAIR $REPAIR, PROBES $PROBES, PACKET_SIZE $PACKET_SIZE,
                  PEER "$PEER_B", ENDPOINT $ENDPOINT_B);

tun -> [0]route[0] -> tun;
socket -> keys;

route[1] -> [0]a[0] -> socket;
keys[0] -> [1]a[1] -> [1]route;

route[2] -> [0]b[0] -> socket;
keys[1] -> [1]b[1] -> [2]route;
