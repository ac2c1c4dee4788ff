// A bare RFC 9347 tunnel: ESP in UDP with next header 144, keyed from outside. As root:
//
//   click -u /run/sl0.sock configs/rfc9347.click ENDPOINT=198.51.100.2:4500
//
// Nothing is sent until the SAs are written. Each is an SPI and 36 or 20 bytes of AES key and salt, as
// for `ip xfrm`'s rfc4106(gcm(aes)) with a 128-bit ICV. Use fresh keys for each direction and run.
//
//   printf 'WRITE path/esp.install_out 0x1001 %s\r\n' "$(cat out.hex)" | nc -UN /run/sl0.sock
//   printf 'WRITE path/esp.install_in 0x1002 %s\r\n' "$(cat in.hex)" | nc -UN /run/sl0.sock
//
// Any client of a UNIX socket will do for nc. At the other end, swap the two SAs, and add
// ADDRESS=10.9.0.2/24 REMOTE='10.9.0.1/32 10.1.0.0/24'.
//
// Unless the package is installed, set CLICKPATH=build: first. Without Click, run
// build/surelink-driver in its place.

require(library surelink.click);

define($DEVICE sl0, $ADDRESS 10.9.0.1/24, $REMOTE 10.9.0.2/32 10.2.0.0/24,
       $PORT 4500, $RATE 10Mbps, $TIMING strict);

tun :: SurelinkTun($DEVICE, ADDRESSES "$ADDRESS", ROUTES "$REMOTE");
route :: SurelinkRoute($REMOTE);
socket :: SurelinkSocket($PORT, TIMING $TIMING, LAN_DEVICES $DEVICE);
path :: SurelinkPath(RATE $RATE, SLOT 1ms, LEAD 2ms, ENDPOINT $ENDPOINT);

tun -> [0]route[1] -> [0]path[0] -> socket;
socket -> [1]path[1] -> [1]route[0] -> tun;
