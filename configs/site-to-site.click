// A gateway between two sites. As root, at site A:
//
//   click configs/site-to-site.click KEY=a.key PEER="$(cat b.pub)" ENDPOINT=198.51.100.2:4500
//
// and at site B:
//
//   click configs/site-to-site.click KEY=b.key PEER="$(cat a.pub)" ENDPOINT=192.0.2.1:4500 \
//       ADDRESS=10.9.0.2/24 REMOTE='10.9.0.1/32 10.1.0.0/24'
//
// The routes to the other site go away with the graph, and its traffic then follows the default
// route in the clear. `surelink run` prevents that; by hand, it takes one lasting route a prefix:
//
//   ip route add unreachable 10.2.0.0/24 metric 2
//
// Unless the package is installed, set CLICKPATH=build: first. Without Click, run
// build/surelink-driver in its place.
// For the keys: surelink genkey | tee a.key | surelink pubkey > a.pub

require(library surelink.click);

define($DEVICE sl0,
       $ADDRESS 10.9.0.1/24,            // of this end of the tunnel
       $REMOTE 10.9.0.2/32 10.2.0.0/24, // what lies behind the peer
       $PORT 4500,
       $RATE 10Mbps,                    // sent whenever the WAN can carry it, headers included
       $CONGESTION delay,               // or loss; or off, for a fixed rate
       $REPAIR auto,                    // or off
       $MIN_RATE 200kbps,
       $SLOT 1ms, $PACKET_SIZE 1400, $TIMING strict);

tun :: SurelinkTun($DEVICE, ADDRESSES "$ADDRESS", ROUTES "$REMOTE");
route :: SurelinkRoute($REMOTE);
keys :: SurelinkKeys("$KEY");
socket :: SurelinkSocket($PORT, TIMING $TIMING, LAN_DEVICES $DEVICE);

// Cells are sealed 2 ms ahead, so that LAN load cannot move the moment at which they leave.
path :: SurelinkPath(RATE $RATE, SLOT $SLOT, LEAD 2ms, CONGESTION $CONGESTION, MIN_RATE $MIN_RATE,
                     REPAIR $REPAIR,
                     PACKET_SIZE $PACKET_SIZE, PEER "$PEER", ENDPOINT $ENDPOINT);

// Out: pick the peer; queue, pack, schedule and seal; send.
tun -> [0]route[1] -> [0]path[0] -> socket;

// In: find the path by SPI; open, reorder and unpack; check the source; deliver.
socket -> keys -> [1]path[1] -> [1]route[0] -> tun;
