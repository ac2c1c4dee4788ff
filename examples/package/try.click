// One end that hears its own cells, through a link of 5 Mbit/s with a short queue:
//
//   make && CLICKPATH=.:$CLICKPATH click --simtime try.click

require(surelink);
require(mine);

Idle -> TFCPad(1200) -> scheduler :: SlotScheduler(20Mbps) -> feedback :: CongestionFeedback(aimd)
    -> Queue(10) -> link :: SlotScheduler(5Mbps, SLOT 100us)
    -> [1]feedback[1] -> watch :: SequenceGaps -> TFCUnpad -> Discard;

DriverManager(wait 2s, write watch.reset, wait 8s,
              print "Mbit/s: "$(div $(mul $(watch.count) 1232) 1000000),
              print "gaps: "$(watch.gaps),
              stop);
