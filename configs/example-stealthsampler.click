// StealthSampler around a tunnel of stock UDPIPEncap. The link takes 20 ms each way, and loses a
// fifth of what goes from a to b. The monitor finds that out, and writes its verdict back:
//
//   head -c 32 /dev/urandom | base64 > probe.key
//   click -u example.sock configs/example-stealthsampler.click KEY=probe.key &
//   python3 -m ppm monitor example.sock

require(surelink);

define($SHARE 10%, $SECONDS 30);

// Port 0 is from the LAN to the WAN, and port 1 the way back.
elementclass End {
    $here, $there |
    input[0] -> sampler :: StealthSampler($SHARE, KEY_FILE "$KEY");
    sampler[0] -> UDPIPEncap($here, 9, $there, 9) -> [0]output;
    sampler[2] -> UDPIPEncap($here, 7, $there, 7) -> [0]output; // acks
    input[1] -> Strip(28) -> [1]sampler[1] -> [1]output;
}

// The timestamp on input 1 is taken as the time of arrival, as FromDevice would set it.
elementclass Link { input -> Queue -> LinkUnqueue(20ms, 1Gbps) -> SetTimestamp -> output }

a :: End(192.0.2.1, 198.51.100.2);
b :: End(198.51.100.2, 192.0.2.1);

TimedSource(1ms) -> UDPIPEncap(10.1.0.2, 9, 10.2.0.2, 9)
    -> a -> RandomSample(DROP 0.2) -> Link -> [1]b[1]
    -> CheckIPHeader -> arrived :: Counter -> Discard;
Idle -> b -> Link -> [1]a[1] -> Discard;

DriverManager(wait $SECONDS,
              print "sent: "$(a/sampler.count), print "arrived: "$(arrived.count),
              print "the way from a to b is "$(a/sampler.verdict), stop);
