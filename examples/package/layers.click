// Two keyed ends of a path that has this package's own clock and header. It needs two keys:
//
//   for end in a b; do surelink genkey > $end.key; done
//   make && CLICKPATH=.:$CLICKPATH click --simtime layers.click \
//       A=$(surelink pubkey < a.key) B=$(surelink pubkey < b.key)
//
// It writes what the WAN would see from end a to wan.pcap.

require(surelink);
require(mine);

elementclass MyPath {
    KEY $key, __REST__ $esp |

    input -> TFCQueue -> TFCPad -> clock :: PoissonClock(2Mbps) -> header :: NumberedHeader
        -> feedback :: CongestionFeedback -> sampler :: StealthSampler
        -> esp :: SurelinkESP(PACKET_SIZE 1000, $esp) -> output;
    input[1] -> SurelinkKeys($key) -> [1]esp[1] -> [1]sampler[1] -> [1]feedback[1]
        -> [1]header[1] -> unpad :: TFCUnpad -> [1]output;
}

a :: MyPath(KEY a.key, PEER "$B", ENDPOINT 192.0.2.2:4500);
b :: MyPath(KEY b.key, PEER "$A");

lan :: InfiniteSource(LENGTH 1200, LIMIT 4, BURST 4, ACTIVE false)
    -> UDPIPEncap(10.1.0.2, 9, 10.2.0.2, 9) -> a
    -> UDPIPEncap(192.0.2.1, 4500, 192.0.2.2, 4500) -> ToDump(wan.pcap, ENCAP IP, NANO true)
    -> Strip(28) -> [1]b[1] -> arrived :: Counter -> Discard;
Idle -> b -> [1]a[1] -> Discard;

DriverManager(wait 5s, write lan.active true, wait 15s,
              print a/esp.state, print arrived.count, print b/header.missing, stop);
