// ConsistentHashSplit spreads flows by weight. When an output is taken out, the other two keep all
// the flows that they had. balancer.click has it in a router.
//
//   click --simtime configs/example-consistenthashsplit.click

require(surelink);

// 4000 flows, each with a random destination.
flows :: InfiniteSource(LIMIT 4000)
    -> SetRandIPAddress(10.0.0.0/8)
    -> UDPIPEncap(192.0.2.1, 9, DST_ANNO, 9)
    -> split :: ConsistentHashSplit(WEIGHTS 2 1 1);
split[0] -> Discard;
split[1] -> Discard;
split[2] -> Discard;

DriverManager(wait 1s,
              print "with weights 2 1 1: "$(split.counts),
              write split.weights 2 0 1, write split.reset, write flows.reset, wait 1s,
              print "with weights 2 0 1: "$(split.counts),
              stop);
