// SurelinkESP as plain ESP, with no padding or scheduler: one way over UDP, and back as protocol 50.
// Sizes and times are not hidden.
//
//   click --simtime configs/example-surelinkesp.click

require(surelink);

a :: SurelinkESP;
b :: SurelinkESP;

ping :: ICMPPingSource(10.1.0.2, 10.2.0.2, INTERVAL 0.1, LIMIT 5, VERBOSE false)
    -> [0]a[0]
    -> UDPIPEncap(192.0.2.1, 4500, 198.51.100.2, 4500)
    -> IPPrint(wan, TIMESTAMP false)
    -> StripIPHeader -> Strip(8)
    -> [1]b[1]
    -> ICMPPingResponder
    -> [0]b[0]
    -> IPEncap(50, 198.51.100.2, 192.0.2.1)
    -> IPPrint(wan, TIMESTAMP false)
    -> StripIPHeader
    -> [1]a[1]
    -> answers :: Counter
    -> ping;

// An SA is an SPI, and 36 bytes of key and salt. Click shows a graph to anyone who can read a
// handler, so real keys belong in files, as in $(cat out.hex), and must be new for each run.
DriverManager(
    set there 0x1001 000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f20212223,
    set back 0x1002 303132333435363738393a3b3c3d3e3f404142434445464748494a4b4c4d4e4f50515253,
    write a.install_out $there, write b.install_in $there,
    write b.install_out $back, write a.install_in $back,
    wait 1s, print "answers: "$(answers.count), stop);
