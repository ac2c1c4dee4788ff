// One Ethernet port of an IPv4 router, from Click's stock elements: require(library ethernet.click).
//
//   input 0   packets to forward        output 0   packets that have come in, checked
//   input 1   packets that go first     output 1   ICMP errors, for the routing table
//
// The destination-address annotation names the next hop. Packets on input 1 are sent as they are,
// from a queue that they share with nothing.
//
// The device must be up, with no address of the kernel's. Frames must arrive as they were on the
// wire: turn off GRO and LRO, and on a veth the far end's checksum offload (ethtool -K DEV tx off).
elementclass RouterPort {
    $device, $address |

    first :: Queue(100) -> [0]order :: PrioSched -> ToDevice($device, METHOD LINUX);
    others :: Queue(200) -> [1]order;

    FromDevice($device, METHOD LINUX)
        -> HostEtherFilter($device:eth)
        -> kind :: Classifier(12/0806 20/0001, 12/0806 20/0002, 12/0800);
    kind[0] -> ARPResponder($address $device:eth) -> others;
    kind[1] -> arp_replies :: Tee;
    kind[2] -> DropBroadcasts -> Strip(14) -> CheckIPHeader -> [0]output;

    arp :: ARPQuerier($address, $device:eth);
    first_arp :: ARPQuerier($address, $device:eth);
    arp_replies[0] -> [1]arp;
    arp_replies[1] -> [1]first_arp[1] -> others;

    input[0]
        -> options :: IPGWOptions($address)
        -> FixIPSrc($address)
        -> ttl :: DecIPTTL
        -> size :: IPFragmenter(1500)
        -> arp
        -> others;
    input[1] -> first_arp -> first;

    options[1] -> ICMPError($address, parameterproblem) -> [1]output;
    ttl[1] -> ICMPError($address, timeexceeded) -> [1]output;
    size[1] -> ICMPError($address, unreachable, needfrag, MTU 1500) -> [1]output;
}

// What a router does with packets for itself. Answers leave by the output, for the routing table.
elementclass RouterHost {
    $address |

    input -> kind :: IPClassifier(icmp type echo, udp, tcp);
    kind[0] -> ICMPPingResponder -> output;
    kind[1] -> ICMPError($address, unreachable, port) -> output;
    kind[2] -> ICMPError($address, unreachable, protocol) -> output;
}

// Puts a whole frame into an EtherIP packet (RFC 3378), which a path can carry.
elementclass EtherIPWrap {
    $source, $destination |

    input -> Unstrip(2) -> StoreData(0, \<3000>) -> IPEncap(97, $source, $destination) -> output;
}

// The inverse. It drops all but the EtherIP packets from that address.
elementclass EtherIPUnwrap {
    $source |

    input -> Classifier(0/40%f0) -> CheckIPHeader -> IPClassifier(ip proto 97 and src $source)
        -> StripIPHeader -> Classifier(0/3000) -> Strip(2) -> output;
}
