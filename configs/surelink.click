// The compound elements that Surelink's graphs share: require(library surelink.click).

require(surelink);

// One path to one peer.
//
//   input 0   IP packets for the peer       output 0   datagrams for SurelinkSocket
//   input 1   datagrams from SurelinkKeys   output 1   IP packets from the peer
//
// RATE, SLOT and LEAD are SlotScheduler's. CONGESTION and MIN_RATE are CongestionFeedback's; without
// both, the rate is fixed and the cells are bare RFC 9347. With them, PROBES adds a StealthSampler
// with that share. After PROBES, PACE and REORDER together are the DELAY of a TFCPace and the TIMEOUT
// of the TFCUnpad. All other arguments are SurelinkESP's.
// (The empty comments are there because Click leaves an empty $esp unexpanded if it stands alone.)
elementclass SurelinkPath {
    RATE $rate, SLOT $slot, LEAD $lead, CONGESTION $controller, MIN_RATE $min, PROBES $share,
    PACE $pace, REORDER $reorder, __REST__ $esp |

    feedback :: CongestionFeedback($controller, MIN_RATE $min);
    sampler :: StealthSampler($share);
    esp :: SurelinkESP(/**/ $esp);

    input[0]
        -> queue :: TFCQueue
        -> pad :: TFCPad
        -> scheduler :: SlotScheduler(RATE $rate, SLOT $slot, LEAD $lead)
        -> [0]feedback[0]
        -> [0]sampler[0]
        -> [0]esp[0]
        -> [0]output;

    input[1] -> [1]esp[1] -> [1]sampler[1] -> [1]feedback[1]
        -> pace :: TFCPace($pace)
        -> unpad :: TFCUnpad(TIMEOUT $reorder)
        -> expand :: FlowExpand
        -> [1]output;

||    RATE $rate, SLOT $slot, LEAD $lead, CONGESTION $controller, MIN_RATE $min, PROBES $share,
    __REST__ $esp |

    feedback :: CongestionFeedback($controller, MIN_RATE $min);
    sampler :: StealthSampler($share);
    esp :: SurelinkESP(/**/ $esp);

    input[0]
        -> queue :: TFCQueue
        -> pad :: TFCPad
        -> scheduler :: SlotScheduler(RATE $rate, SLOT $slot, LEAD $lead)
        -> [0]feedback[0]
        -> [0]sampler[0]
        -> [0]esp[0]
        -> [0]output;

    input[1] -> [1]esp[1] -> [1]sampler[1] -> [1]feedback[1] -> unpad :: TFCUnpad
        -> expand :: FlowExpand -> [1]output;

||  RATE $rate, SLOT $slot, LEAD $lead, CONGESTION $controller, MIN_RATE $min, __REST__ $esp |

    feedback :: CongestionFeedback($controller, MIN_RATE $min);
    esp :: SurelinkESP(/**/ $esp);

    input[0]
        -> queue :: TFCQueue
        -> pad :: TFCPad
        -> scheduler :: SlotScheduler(RATE $rate, SLOT $slot, LEAD $lead)
        -> [0]feedback[0]
        -> [0]esp[0]
        -> [0]output;

    input[1] -> [1]esp[1] -> [1]feedback[1] -> unpad :: TFCUnpad
        -> expand :: FlowExpand -> [1]output;

||  RATE $rate, SLOT $slot, LEAD $lead, __REST__ $esp |

    esp :: SurelinkESP(/**/ $esp);

    input[0]
        -> queue :: TFCQueue
        -> pad :: TFCPad
        -> scheduler :: SlotScheduler(RATE $rate, SLOT $slot, LEAD $lead)
        -> [0]esp[0]
        -> [0]output;

    input[1] -> [1]esp[1] -> unpad :: TFCUnpad
        -> expand :: FlowExpand -> [1]output;
}

// A path behind a PathDisperse, with the arguments of a SurelinkPath that has PROBES. It has no queue
// of its own, so input 0 pulls; output 1 has shares for a PathGather.
elementclass SurelinkDispersedPath {
    RATE $rate, SLOT $slot, LEAD $lead, CONGESTION $controller, MIN_RATE $min, PROBES $share,
    PACE $pace, REORDER $reorder, __REST__ $esp |

    feedback :: CongestionFeedback($controller, MIN_RATE $min);
    sampler :: StealthSampler($share);
    esp :: SurelinkESP(/**/ $esp);

    input[0] -> pad :: TFCPad -> scheduler :: SlotScheduler(RATE $rate, SLOT $slot, LEAD $lead)
        -> [0]feedback[0] -> [0]sampler[0] -> [0]esp[0] -> [0]output;
    input[1] -> [1]esp[1] -> [1]sampler[1] -> [1]feedback[1] -> pace :: TFCPace($pace)
        -> unpad :: TFCUnpad(TIMEOUT $reorder) -> [1]output;

||  RATE $rate, SLOT $slot, LEAD $lead, CONGESTION $controller, MIN_RATE $min, PROBES $share,
    __REST__ $esp |

    feedback :: CongestionFeedback($controller, MIN_RATE $min);
    sampler :: StealthSampler($share);
    esp :: SurelinkESP(/**/ $esp);

    input[0] -> pad :: TFCPad -> scheduler :: SlotScheduler(RATE $rate, SLOT $slot, LEAD $lead)
        -> [0]feedback[0] -> [0]sampler[0] -> [0]esp[0] -> [0]output;
    input[1] -> [1]esp[1] -> [1]sampler[1] -> [1]feedback[1] -> unpad :: TFCUnpad -> [1]output;
}

// A path that is monitored but NOT padded: the size and time of every packet show on the WAN. It has
// the same ports. PROBES is StealthSampler's share, and all other arguments are SurelinkESP's.
elementclass SurelinkUnpaddedPath {
    PROBES $share, __REST__ $esp |

    sampler :: StealthSampler($share);
    esp :: SurelinkESP(PADDING false, $esp);

    input[0] -> [0]sampler[0] -> [0]esp[0] -> [0]output;
    input[1] -> [1]esp[1] -> [1]sampler[1] -> expand :: FlowExpand -> [1]output;
}
