// The hub for road-warrior.click. It knows no address of its peer's, and follows it wherever it calls
// from. As root:
//
//   click -u hub.sock configs/road-hub.click KEY=hub.key PEER="$(cat laptop.pub)"
//
// Before the hub changes its own address, write the next one to each laptop's `path/esp.announce`.
// For another peer, add a prefix to the route and a Traveller on the next ports.

require(library surelink.click);

define($DEVICE sl0, $ADDRESS 10.9.0.1/24, $PORT 4500,
       $RATE 10Mbps, $CONGESTION delay, $MIN_RATE 200kbps, $TIMING relaxed,
       $PERSIST 3600s, $BUFFER 0, $COMPRESS flow);

// It has the ports of a SurelinkPath.
elementclass Traveller { $key |
    persist :: TCPPersist($PERSIST, BUFFER $BUFFER);
    path :: SurelinkPath(RATE $RATE, SLOT 1ms, LEAD 2ms, CONGESTION $CONGESTION, MIN_RATE $MIN_RATE,
                         PROBES 2%, PEER $key);

    input[0] -> [0]persist[0] -> compress :: FlowCompress($COMPRESS) -> [0]path[0] -> [0]output;
    input[1] -> [1]path[1] -> [1]persist[1] -> [1]output;
}

tun :: SurelinkTun($DEVICE, ADDRESSES "$ADDRESS");
route :: SurelinkRoute(10.9.0.2/32);
keys :: SurelinkKeys("$KEY");
socket :: SurelinkSocket($PORT, TIMING $TIMING, LAN_DEVICES $DEVICE);
laptop :: Traveller("$PEER");

tun -> [0]route[0] -> tun;
socket -> keys;
route[1] -> [0]laptop[0] -> socket;
keys[0] -> [1]laptop[1] -> [1]route;
