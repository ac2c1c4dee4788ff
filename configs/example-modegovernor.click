// ModeGovernor grants a change of rate only on its grid, and only for a token. Here a script asks
// far more often than that; in a gateway, `surelink monitor` asks for what the demand needs.
//
//   click --simtime configs/example-modegovernor.click

require(surelink);

Idle -> TFCQueue -> TFCPad(1200) -> scheduler :: SlotScheduler(10Mbps) -> Discard;

governor :: ModeGovernor(scheduler, 0.5bps);

Script(label ask, write governor.mode 0, wait 30ms, write governor.mode 4, wait 40ms, goto ask);

DriverManager(wait 120s,
              print "modes: "$(governor.modes),
              print "seconds a token: "$(governor.token_interval),
              print "changes: "$(governor.count),
              stop);
