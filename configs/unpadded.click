// Surelinks as Avramopoulos et al. built them: plain ESP on three paths, stealth probing with acks
// in packets of their own, and consistent hashing. NOTHING IS PADDED: the size and time of every
// packet show on the WAN. It takes the same commands as three-paths.click.

require(library surelink.click);

// An inner packet grows by up to 88 bytes, and must then fit the path.
define($DEVICE sl0, $ADDRESS 10.9.0.1/24, $REMOTE 10.9.0.2/32 10.2.0.0/24, $PORT 4500,
       $MTU 1400, $PROBES 2%);

tun :: SurelinkTun($DEVICE, ADDRESSES "$ADDRESS", ROUTES "$REMOTE", MTU $MTU);
route :: SurelinkRoute($REMOTE);
split :: ConsistentHashSplit;
keys :: SurelinkKeys("$KEY");
socket :: SurelinkSocket($PORT, TIMING relaxed, LAN_DEVICES $DEVICE);

path0 :: SurelinkUnpaddedPath(PROBES $PROBES, PEER "$PEER", PATH 0, ENDPOINT $ENDPOINT_0);
path1 :: SurelinkUnpaddedPath(PROBES $PROBES, PEER "$PEER", PATH 1, ENDPOINT $ENDPOINT_1);
path2 :: SurelinkUnpaddedPath(PROBES $PROBES, PEER "$PEER", PATH 2, ENDPOINT $ENDPOINT_2);

tun -> [0]route[1] -> split;
split[0] -> [0]path0[0] -> socket;
split[1] -> [0]path1[0] -> socket;
split[2] -> [0]path2[0] -> socket;

socket -> keys;
keys[0] -> [1]path0[1] -> [1]route;
keys[1] -> [1]path1[1] -> [1]route;
keys[2] -> [1]path2[1] -> [1]route;
route[0] -> tun;
