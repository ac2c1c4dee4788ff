// The compound elements that Surelink's graphs share: require(library surelink.click).

require(surelink);

// One path to one peer, at a fixed rate.
//
//   input 0   IP packets for the peer       output 0   datagrams for SurelinkSocket
//   input 1   datagrams from SurelinkKeys   output 1   IP packets from the peer
//
// RATE, SLOT and LEAD are SlotScheduler's. All other arguments are SurelinkESP's.
elementclass SurelinkPath {
    RATE $rate, SLOT $slot, LEAD $lead, __REST__ $esp |

    // Click would leave an empty $esp unexpanded if it stood alone.
    esp :: SurelinkESP(/**/ $esp);

    input[0]
        -> queue :: TFCQueue
        -> pad :: TFCPad
        -> scheduler :: SlotScheduler(RATE $rate, SLOT $slot, LEAD $lead)
        -> [0]esp[0]
        -> [0]output;

    input[1] -> [1]esp[1] -> unpad :: TFCUnpad -> [1]output;
}
