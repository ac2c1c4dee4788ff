// What the WAN would see of a capture, and what would arrive. It needs no privileges and no keys:
//
//   click --simtime configs/pcap-to-pcap.click IN=lan.pcap
//
// This writes wan.pcap, and out.pcap with the packets that came through. Wireshark decrypts
// wan.pcap with keys.txt as its esp_sa file. Without --simtime it takes as long as the capture.
//
// Unless the package is installed, set CLICKPATH=build: first. Without Click, run
// build/surelink-driver in its place.

require(library surelink.click);

define($WAN wan.pcap, $OUT out.pcap, $KEYLOG keys.txt, $RATE 10Mbps, $PACKET_SIZE 1400);

path :: SurelinkPath(RATE $RATE, SLOT 1ms, LEAD 0, PACKET_SIZE $PACKET_SIZE,
                     SELF_KEYED true, KEYLOG "$KEYLOG");

FromDump("$IN", TIMING true, FORCE_IP true, STOP true) -> StripToNetworkHeader
    -> [0]path[0]
    -> UDPIPEncap(192.0.2.1, 4500, 198.51.100.2, 4500, CHECKSUM true)
    -> ToDump("$WAN", ENCAP IP, SNAPLEN 0)
    -> Strip(28)
    -> [1]path[1]
    -> ToDump("$OUT", ENCAP IP, SNAPLEN 0);

// After the last packet, let the queue empty.
DriverManager(pause, wait 1s, stop);
