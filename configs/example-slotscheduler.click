// SlotScheduler turns a burst into a steady stream. By itself it sends nothing when it has nothing;
// put a TFCPad before it for cover traffic.
//
//   click --simtime configs/example-slotscheduler.click

require(surelink);

InfiniteSource(LENGTH 972, LIMIT 1000)
    -> Queue(1000)
    -> scheduler :: SlotScheduler(RATE 800kbps, OVERHEAD 28) // for the headers that follow
    -> UDPIPEncap(192.0.2.1, 9, 198.51.100.2, 9)
    -> wan :: Counter
    -> Discard;

DriverManager(wait 1s, write wan.reset, wait 1s,
              print "bit/s: "$(mul 8 $(wan.byte_count)),
              write scheduler.rate 1600kbps, // from the next whole second
              wait 1s, write wan.reset, wait 1s,
              print "bit/s then: "$(mul 8 $(wan.byte_count)),
              stop);
