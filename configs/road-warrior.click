// A laptop or a vehicle: it calls its hub from whatever network it is on, and its TCP connections
// outlast the gaps between them. As root, with road-hub.click at the other end:
//
//   click configs/road-warrior.click KEY=laptop.key PEER="$(cat hub.pub)" \
//       ENDPOINTS='198.51.100.2:4500 [2001:db8:3::2]:4500'
//
// site-to-site.click says how to make keys, and how to keep traffic from leaving in the clear. For a
// full tunnel or DNS names, use `surelink run`, which has the routing rules for them.

require(library surelink.click);

define($DEVICE sl0, $ADDRESS 10.9.0.2/24, $REMOTE 10.9.0.1/32 10.2.0.0/24,
       $PORT 0,                         // any, since nobody calls it
       $RATE 10Mbps, $CONGESTION delay, $MIN_RATE 200kbps, $TIMING relaxed,
       $PERSIST 3600s, $BUFFER 0, $COMPRESS flow);

tun :: SurelinkTun($DEVICE, ADDRESSES "$ADDRESS", ROUTES "$REMOTE");
route :: SurelinkRoute($REMOTE);
keys :: SurelinkKeys("$KEY");
socket :: SurelinkSocket($PORT, TIMING $TIMING, LAN_DEVICES $DEVICE);
persist :: TCPPersist($PERSIST, BUFFER $BUFFER);

// The probes tell TCPPersist when the tunnel is down.
path :: SurelinkPath(RATE $RATE, SLOT 1ms, LEAD 2ms, CONGESTION $CONGESTION, MIN_RATE $MIN_RATE,
                     PROBES 2%, PEER "$PEER", ENDPOINT "$ENDPOINTS");

tun -> [0]route[1] -> [0]persist[0] -> compress :: FlowCompress($COMPRESS) -> [0]path[0] -> socket;
socket -> keys -> [1]path[1] -> [1]persist[1] -> [1]route[0] -> tun;
