// TFCPad cuts and packs IP packets into cells of one size, and TFCUnpad gets them back.
//
//   click --simtime configs/example-tfcpad.click

require(surelink);

TimedSource(10ms, "a short one", LIMIT 50) -> udp :: UDPIPEncap(10.1.0.2, 9, 10.2.0.2, 9);
RatedSource(LENGTH 1400, RATE 20, LIMIT 10) -> udp;

udp -> Queue
    -> TFCPad(SIZE 500) // a pull always gets a cell, so whoever pulls sets the rate
    -> RatedUnqueue(100)
    -> cells :: Counter
    -> TFCUnpad
    -> CheckIPHeader
    -> CheckUDPHeader
    -> packets :: Counter
    -> Discard;

DriverManager(wait 1s,
              print "bytes a cell: "$(idiv $(cells.byte_count) $(cells.count)),
              print "packets back: "$(packets.count),
              stop);
