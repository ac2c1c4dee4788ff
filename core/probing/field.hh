// What samplers tell each other: the shim's typed field of type 1. docs/wire.md has the layout.
#pragma once

#include "core/wire/shim.hh"

#include <array>

namespace surelink {

// The share of packets that are probes, as one byte: in steps of 0.01% up to 1%, of 0.1% up to
// 10%, and of 2% beyond.
class Share {
  public:
    static constexpr uint32_t kAll = 10'000;

    constexpr Share() = default;
    constexpr explicit Share(uint8_t code) : code_(code) {}

    static constexpr Share at_least(double fraction) {
        Share share;
        while (share.parts() < kAll && share.fraction() < fraction - 1e-9)
            ++share.code_;
        return share;
    }

    constexpr uint8_t code() const { return code_; }
    constexpr double fraction() const { return static_cast<double>(parts()) / kAll; }
    constexpr uint32_t parts() const { // of kAll
        if (code_ <= 100)
            return code_;
        return code_ <= 190 ? 100 + (code_ - 100) * 10
                            : std::min(kAll, 1000U + (code_ - 190) * 200);
    }

  private:
    uint8_t code_ = 0;
};

// A monitor's opinion of the direction in which its own end sends. The elements only carry it.
inline constexpr std::array kVerdictNames = {"unknown", "good",      "lossy",
                                             "slow",    "throttled", "silent"};
constexpr uint8_t kVerdictGood = 1;

// Names a probe in four bytes. Its sender knows the few SPIs that are possible.
constexpr uint32_t probe_name(uint32_t spi, uint32_t sequence) {
    return spi * 0x9e3779b1 + sequence;
}

struct ProbeField {
    static constexpr uint8_t kType = 1;
    static constexpr size_t kBrief =
        3; // the bytes before the ack; they also follow unpadded packets

    // About this packet and its sender.
    Share share;
    bool hearing = false; // packets from the other end are arriving
    uint8_t verdict = 0;

    // The ack. It is cumulative, so a lost one loses nothing.
    bool acking = false;
    uint8_t era = 0;       // 3 bits; changes when the acker's own socket has dropped datagrams
    uint32_t newest = 0;   // a probe_name()
    uint16_t received = 0; // probes under the SA of that one
    uint16_t hold = 0;     // from its arrival to this packet's departure, in Shim::kHoldUnit

    // `out` has Shim::kFieldSize bytes, or kBrief.
    void write(MutableBytes out) const {
        const bool whole = out.size() > kBrief;
        out[0] = kType;
        out[1] = share.code();
        out[2] = (acking && whole) << 7 | hearing << 6 | (era & 7) << 3 | (verdict & 7);
        if (whole) {
            store32(&out[3], newest);
            store16(&out[7], received);
            store16(&out[9], hold);
        }
    }

    static std::optional<ProbeField> read(ByteView in) {
        if (in.size() < kBrief || in[0] != kType)
            return std::nullopt;
        ProbeField field;
        field.share = Share(in[1]);
        field.hearing = in[2] & 0x40;
        field.era = in[2] >> 3 & 7;
        field.verdict = in[2] & 7;
        if ((field.acking = in[2] & 0x80 && in.size() >= Shim::kFieldSize)) {
            field.newest = load32(&in[3]);
            field.received = load16(&in[7]);
            field.hold = load16(&in[9]);
        }
        return field;
    }
};

} // namespace surelink
