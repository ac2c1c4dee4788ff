// The compound elements that Surelink's graphs share: require(library surelink.click).

require(surelink);

// One path to one peer.
//
//   input 0   IP packets for the peer       output 0   datagrams for SurelinkSocket
//   input 1   datagrams from SurelinkKeys   output 1   IP packets from the peer
//
// Only RATE must be given. Arguments that are not in this table are SurelinkESP's.
//
//   Argument          Default      Goes to
//   RATE, SLOT, LEAD  -, 1ms, 2ms  SlotScheduler
//   ACTIVE            true         SlotScheduler
//   REORDER           as needed    TFCUnpad and TFCRepair, as their TIMEOUT
//   PROBES            none         StealthSampler, as its SHARE
//   CONGESTION        none         CongestionFeedback, as its CONTROLLER; delay where there are PROBES
//   MIN_RATE          200kbps      CongestionFeedback; it needs CONGESTION or PROBES
//   PACE              0            TFCPace, as its DELAY; it needs CONGESTION or PROBES
//   REPAIR            auto         TFCRepair, as its MODE; it needs CONGESTION or PROBES
//
// With PROBES, the path has every layer, as under `surelink run`. With just CONGESTION it has no
// sampler. With neither, its rate is fixed and its cells are bare RFC 9347. Click has no optional
// elements, and a nested compound would change the names of handlers, so each of these is written out.
//
// The last of them has only ports 0, for a tunnel that runs one way, with installed SAs. Its far end is
// SurelinkESP(INBOUND true) -> TFCUnpad.
elementclass SurelinkPath {
    RATE $rate, PROBES $share, __REST__ $rest |

    input -> queue :: TFCQueue -> pad :: TFCPad
        -> repair :: TFCRepair(TAKE REPAIR=MODE REORDER=TIMEOUT, $rest)
        -> scheduler :: SlotScheduler($rate, LEAD 2ms, TAKE SLOT LEAD ACTIVE, $rest)
        -> feedback :: CongestionFeedback(TAKE CONGESTION=CONTROLLER MIN_RATE, $rest)
        -> sampler :: StealthSampler($share)
        -> esp :: SurelinkESP(SKIP SLOT LEAD ACTIVE CONGESTION MIN_RATE PACE REORDER REPAIR, $rest) -> output;
    input[1] -> [1]esp[1] -> [1]sampler[1] -> [1]feedback[1]
        -> pace :: TFCPace(DELAY 0, TAKE PACE=DELAY, $rest) -> [1]repair[1]
        -> unpad :: TFCUnpad(TAKE REORDER=TIMEOUT, $rest) -> expand :: FlowExpand -> [1]output;

||  RATE $rate, CONGESTION $controller, __REST__ $rest |

    input -> queue :: TFCQueue -> pad :: TFCPad
        -> repair :: TFCRepair(TAKE REPAIR=MODE REORDER=TIMEOUT, $rest)
        -> scheduler :: SlotScheduler($rate, LEAD 2ms, TAKE SLOT LEAD ACTIVE, $rest)
        -> feedback :: CongestionFeedback($controller, TAKE MIN_RATE, $rest)
        -> esp :: SurelinkESP(SKIP SLOT LEAD ACTIVE MIN_RATE PACE REORDER REPAIR, $rest) -> output;
    input[1] -> [1]esp[1] -> [1]feedback[1]
        -> pace :: TFCPace(DELAY 0, TAKE PACE=DELAY, $rest) -> [1]repair[1]
        -> unpad :: TFCUnpad(TAKE REORDER=TIMEOUT, $rest) -> expand :: FlowExpand -> [1]output;

||  RATE $rate, __REST__ $rest |

    input -> queue :: TFCQueue -> pad :: TFCPad
        -> scheduler :: SlotScheduler($rate, LEAD 2ms, TAKE SLOT LEAD ACTIVE, $rest)
        -> esp :: SurelinkESP(SKIP SLOT LEAD ACTIVE REORDER, $rest) -> output;
    input[1] -> [1]esp[1]
        -> unpad :: TFCUnpad(TAKE REORDER=TIMEOUT, $rest) -> expand :: FlowExpand -> [1]output;

||  RATE $rate, __REST__ $rest |

    input -> queue :: TFCQueue -> pad :: TFCPad
        -> scheduler :: SlotScheduler($rate, LEAD 2ms, TAKE SLOT LEAD ACTIVE, $rest)
        -> esp :: SurelinkESP(SKIP SLOT LEAD ACTIVE, $rest) -> output;
}

// A path behind a PathDisperse. It has the arguments of a SurelinkPath and always every layer, with
// PROBES 2% by default. It has no queue of its own, so input 0 pulls; output 1 has shares for a
// PathGather.
elementclass SurelinkDispersedPath {
    RATE $rate, __REST__ $rest |

    input -> pad :: TFCPad
        -> repair :: TFCRepair(TAKE REPAIR=MODE REORDER=TIMEOUT, $rest)
        -> scheduler :: SlotScheduler($rate, LEAD 2ms, TAKE SLOT LEAD ACTIVE, $rest)
        -> feedback :: CongestionFeedback(TAKE CONGESTION=CONTROLLER MIN_RATE, $rest)
        -> sampler :: StealthSampler(TAKE PROBES=SHARE, $rest)
        -> esp :: SurelinkESP(SKIP SLOT LEAD ACTIVE CONGESTION MIN_RATE PROBES PACE REORDER REPAIR, $rest)
        -> output;
    input[1] -> [1]esp[1] -> [1]sampler[1] -> [1]feedback[1]
        -> pace :: TFCPace(DELAY 0, TAKE PACE=DELAY, $rest) -> [1]repair[1]
        -> unpad :: TFCUnpad(TAKE REORDER=TIMEOUT, $rest) -> [1]output;
}

// A path behind a PathBond, with the arguments of a SurelinkDispersedPath but for REPAIR. Input 0 pulls
// cells from the bond, and output 2 has the peer's for it. Output 1 has IP packets from a peer that
// does not bond.
elementclass SurelinkBondedPath {
    RATE $rate, __REST__ $rest |

    input -> scheduler :: SlotScheduler($rate, LEAD 2ms, TAKE SLOT LEAD ACTIVE, $rest)
        -> feedback :: CongestionFeedback(TAKE CONGESTION=CONTROLLER MIN_RATE, $rest)
        -> sampler :: StealthSampler(TAKE PROBES=SHARE, $rest)
        -> esp :: SurelinkESP(SKIP SLOT LEAD ACTIVE CONGESTION MIN_RATE PROBES PACE REORDER, $rest)
        -> output;
    input[1] -> [1]esp[1] -> [1]sampler[1] -> [1]feedback[1]
        -> pace :: TFCPace(DELAY 0, TAKE PACE=DELAY, $rest)
        -> unpad :: TFCUnpad(TAKE REORDER=TIMEOUT, $rest) -> expand :: FlowExpand -> [1]output;
    unpad[1] -> [2]output;
}

// Plain ESP, as any IPsec gateway has it, for a SurelinkIKE. NOTHING IS PADDED. It has the ports of a
// SurelinkPath, and the arguments of a SurelinkESP.
elementclass SurelinkPlainPath {
    __REST__ $esp |

    input -> esp :: SurelinkESP(PADDING false, $esp) -> output;
    input[1] -> [1]esp[1] -> [1]output;
}

// A path that is monitored but NOT padded: the size and time of every packet show on the WAN. It has
// the same ports. PROBES is StealthSampler's share, and all other arguments are SurelinkESP's.
elementclass SurelinkUnpaddedPath {
    PROBES $share, __REST__ $esp |

    input -> sampler :: StealthSampler($share) -> esp :: SurelinkESP(PADDING false, $esp) -> output;
    input[1] -> [1]esp[1] -> [1]sampler[1] -> expand :: FlowExpand -> [1]output;
}
