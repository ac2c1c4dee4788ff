// A plain IPv4 router that spreads flows over three next hops. Nothing is encrypted or padded.
// It needs full Click, and devices that are set up as ethernet.click says. As root:
//
//   click -u balancer.sock configs/balancer.click WEIGHTS='2 1 1'
//
// Write split.weights to change the shares. Only the flows that have to move will.

require(surelink);
require(library ethernet.click);

define($LAN_DEVICE eth3, $LAN_ADDRESS 10.1.0.1, $LAN_NETWORK 10.1.0.0/24, $WEIGHTS 1 1 1,
       $DEVICE_0 eth0, $ADDRESS_0 198.18.0.2, $HOP_0 198.18.0.1,
       $DEVICE_1 eth1, $ADDRESS_1 198.18.1.2, $HOP_1 198.18.1.1,
       $DEVICE_2 eth2, $ADDRESS_2 198.18.2.2, $HOP_2 198.18.2.1);

lan :: RouterPort($LAN_DEVICE, $LAN_ADDRESS);
up0 :: RouterPort($DEVICE_0, $ADDRESS_0);
up1 :: RouterPort($DEVICE_1, $ADDRESS_1);
up2 :: RouterPort($DEVICE_2, $ADDRESS_2);
table :: StaticIPLookup($LAN_ADDRESS/32 0, $ADDRESS_0/32 0, $ADDRESS_1/32 0, $ADDRESS_2/32 0,
                        $LAN_NETWORK 1, 0.0.0.0/0 2);

lan[0, 1], up0[0, 1], up1[0, 1], up2[0, 1] -> table;
Idle => [1]lan, [1]up0, [1]up1, [1]up2;

table[0] -> RouterHost($LAN_ADDRESS) -> table;
table[1] -> lan;
table[2] -> split :: ConsistentHashSplit($WEIGHTS);
split[0] -> SetIPAddress($HOP_0) -> up0;
split[1] -> SetIPAddress($HOP_1) -> up1;
split[2] -> SetIPAddress($HOP_2) -> up2;
