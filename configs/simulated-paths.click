// Both ends of three paths in one graph, for simulated time. After 15 s, path 1 loses 30% from a to b;
// after 30 s it is well again. The monitor takes it out, and later back in:
//
//   surelink simulate configs/simulated-paths.click --series paths.csv
//
// The output is the same in each run, until SEED changes.

require(library surelink.click);

define($SEED 1, $LOSS 0.3, $RATE 2Mbps, $CONGESTION delay);

RandomSeed($SEED);

// The timestamp on a path's input 1 is taken as the time of arrival, as a socket would set it.
elementclass Link { $delay |
    input -> loss :: RandomSample(DROP 0) -> Queue(1000) -> DelayUnqueue($delay) -> SetTimestamp -> output
}

// Port 0 is the LAN's, and the others are the paths'. A real gateway would shake hands; these keys are
// installed, and good for nothing else.
elementclass End { $out, $in |
    p0, p1, p2 :: SurelinkPath(RATE $RATE, CONGESTION $CONGESTION, PROBES 2%);
    input[0] -> split :: ConsistentHashSplit;
    split[0] -> p0 -> [1]output;  input[1] -> [1]p0[1] -> [0]output;
    split[1] -> p1 -> [2]output;  input[2] -> [1]p1[1] -> [0]output;
    split[2] -> p2 -> [3]output;  input[3] -> [1]p2[1] -> [0]output;
    Script(write p0/esp.install_out 1000 0$out, write p0/esp.install_in 1000 0$in,
           write p1/esp.install_out 1000 1$out, write p1/esp.install_in 1000 1$in,
           write p2/esp.install_out 1000 2$out, write p2/esp.install_in 1000 2$in);
}

define($AB aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa,
       $BA bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb);
a :: End($AB, $BA);
b :: End($BA, $AB);

a[1] -> link0 :: Link(10ms) -> [1]b[1] -> Link(10ms) -> [1]a;
a[2] -> link1 :: Link(20ms) -> [2]b[2] -> Link(20ms) -> [2]a;
a[3] -> link2 :: Link(30ms) -> [3]b[3] -> Link(30ms) -> [3]a;

// A dozen flows from a to b, each of 50 packets a second.
elementclass Flow { $port |
    InfiniteSource(LENGTH 300) -> SlotScheduler(50pps) -> UDPIPEncap(10.1.0.2, $port, 10.2.0.2, 9) -> output
}
Flow(1), Flow(2), Flow(3), Flow(4), Flow(5), Flow(6), Flow(7), Flow(8), Flow(9), Flow(10), Flow(11), Flow(12)
    -> sent :: Counter -> a -> Discard;
Idle -> b -> arrived :: Counter -> Discard;

DriverManager(wait 15s, write link1/loss.drop_prob $LOSS, wait 15s, write link1/loss.drop_prob 0, wait 30s,
              print "packets sent, arrived, and by path:",
              print sent.count, print arrived.count, print a/split.counts, stop);
