// CongestionFeedback around a tunnel of stock elements. Each end would send 20 Mbit/s, and finds
// what its link can carry.
//
//   click --simtime configs/example-congestionfeedback.click

require(surelink);

// Port 0 is from the LAN to the WAN, and port 1 the way back.
elementclass End {
    $here, $there |
    input[0]
        -> Queue
        -> TFCPad(SIZE 1200)
        -> scheduler :: SlotScheduler(RATE 20Mbps, OVERHEAD 28)
        -> feedback :: CongestionFeedback(delay) // adds 32 bytes, with a sequence number
        -> UDPIPEncap($here, 9, $there, 9)
        -> [0]output;
    input[1] -> Strip(28) -> [1]feedback[1] -> TFCUnpad -> [1]output;
}

// The timestamp on input 1 is taken as the time of arrival, as FromDevice would set it.
elementclass Link { $rate | input -> Queue(50) -> LinkUnqueue(10ms, $rate) -> SetTimestamp -> output }

a :: End(192.0.2.1, 198.51.100.2);
b :: End(198.51.100.2, 192.0.2.1);
Idle -> a -> Link(5Mbps) -> [1]b[1] -> Discard;
Idle -> b -> Link(2Mbps) -> [1]a[1] -> Discard;

DriverManager(wait 4s,
              print "from a: "$(a/scheduler.current_rate),
              print "from b: "$(b/scheduler.current_rate),
              stop);
