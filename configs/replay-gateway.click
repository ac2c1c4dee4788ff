// A real gateway whose LAN is two pcap files, so that it needs no privileges:
//
//   click -u a.sock configs/replay-gateway.click KEY=a.key PEER="$(cat b.pub)" PORT=4501 \
//       ENDPOINT=127.0.0.1:4502 IN=lan.pcap OUT=received.pcap
//
// Once path/esp.state reads "up", write true to lan.active: IN is then sent at its own pace.
//
// Unless the package is installed, set CLICKPATH=build: first. Without Click, run
// build/surelink-driver in its place.
// For the keys: surelink genkey | tee a.key | surelink pubkey > a.pub

require(library surelink.click);

define($ADDRESS 127.0.0.1, $PORT 4500, $RATE 10Mbps);

keys :: SurelinkKeys("$KEY");
socket :: SurelinkSocket($PORT, ADDRESS $ADDRESS, TIMING relaxed);
path :: SurelinkPath(RATE $RATE, SLOT 1ms, LEAD 2ms, PEER "$PEER", ENDPOINT $ENDPOINT);

lan :: FromDump("$IN", TIMING true, FORCE_IP true, ACTIVE false)
    -> StripToNetworkHeader -> [0]path[0] -> socket;
socket -> keys -> [1]path[1] -> ToDump("$OUT", ENCAP IP, SNAPLEN 0);
