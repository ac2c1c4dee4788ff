// Joins two Ethernet segments: every frame crosses whole, ARP and VLAN tags too. Each travels in an
// EtherIP packet (RFC 3378), so the cells are the usual ones. It needs full Click, and a LAN device that
// is set up as ethernet.click says. As root, at site A:
//
//   click configs/bridge.click KEY=a.key PEER="$(cat b.pub)" ENDPOINT=198.51.100.2:4500 LAN_DEVICE=eth1
//
// and at site B the same, with HERE=10.9.0.2 THERE=10.9.0.1.
//
// Frames are not filtered, so on a shared medium those between local hosts cross too; a switch before
// the device prevents that. To the queue they are all one flow. Nothing limits the work for the LAN, so
// a flood can make the graph miss slots: watch path/scheduler.missed_slots.

require(library surelink.click);
require(library ethernet.click);

define($LAN_DEVICE eth1, $PORT 4500,
       $HERE 10.9.0.1, $THERE 10.9.0.2, // for the EtherIP packets; no host needs to have them
       $RATE 10Mbps, $CONGESTION delay, $MIN_RATE 200kbps, $TIMING strict);

keys :: SurelinkKeys("$KEY");
socket :: SurelinkSocket($PORT, TIMING $TIMING, LAN_DEVICES $LAN_DEVICE);
path :: SurelinkPath(RATE $RATE, CONGESTION $CONGESTION, MIN_RATE $MIN_RATE,
                     PEER "$PEER", ENDPOINT $ENDPOINT);

FromDevice($LAN_DEVICE, METHOD LINUX, PROMISC true) -> EtherIPWrap($HERE, $THERE) -> [0]path[0] -> socket;
socket -> keys -> [1]path[1] -> EtherIPUnwrap($THERE) -> Queue -> ToDevice($LAN_DEVICE, METHOD LINUX);
