#include "core/wire/esp.hh"
#include "test/core/support.hh"

#include <set>

namespace surelink::test {
namespace {

SaKeys some_keys(uint32_t spi = 1000) {
    return SaKeys::derive(spi, Key());
}

Bytes sealed(OutboundSa& sa, size_t payload, uint32_t sequence = 0) {
    Bytes packet(sealed_size(payload), 0x5a);
    return sa.seal(packet, payload, 144, sequence) ? packet : Bytes();
}

TEST(Esp, OpensWhatItSealedAtEveryAlignment) {
    OutboundSa out(some_keys(), 0);
    InboundSa in(some_keys());
    for (size_t size = 0; size < 9; ++size) {
        Bytes packet = sealed(out, size);
        EXPECT_EQ(packet.size() % 4, 0U);
        const Opened opened = in.open(packet);
        EXPECT_EQ(std::tuple(opened.rejection, opened.sequence, opened.payload, opened.next_header),
                  std::tuple(Rejection(), size + 1, size, 144));
        EXPECT_EQ(copy(ByteView(packet).slice(kEspHeader, size)), Bytes(size, 0x5a));
    }
}

TEST(Esp, AnyChangedBitIsRejectedAndLeavesTheWindowAlone) {
    OutboundSa out(some_keys(), 0);
    InboundSa in(some_keys());
    Bytes packet = sealed(out, 10);
    for (size_t bit = 0; bit < packet.size() * 8; ++bit) {
        Bytes forged = packet;
        forged[bit / 8] ^= 1 << bit % 8;
        ASSERT_TRUE(in.open(forged).rejection);
    }
    Bytes replay = packet;
    EXPECT_EQ(in.open(packet).rejection, std::nullopt);
    EXPECT_EQ(in.open(replay).rejection, Drop::replayed);
}

TEST(Esp, NoAnnotationCanRepeatANonceOrWrapTheSequence) {
    OutboundSa out(some_keys(), UINT64_MAX - 2, 6);
    out.reserve();
    out.reserve();
    std::vector<uint32_t> sequences;
    std::set<uint64_t> ivs;
    for (const uint32_t claimed : {2, 2, 1, 99, 0}) {
        const Bytes packet = sealed(out, 4, claimed);
        sequences.push_back(load32(&packet[4]));
        ivs.insert(load64(&packet[8]));
    }
    EXPECT_EQ(sequences, (std::vector<uint32_t>{2, 3, 4, 5, 6}));
    EXPECT_EQ(ivs.size(), 5U);
    EXPECT_TRUE(sealed(out, 4).empty());
    EXPECT_FALSE(out.usable());
}

TEST(Esp, TheReplayWindowAgreesWithASet) {
    std::mt19937 random(1);
    for (const uint32_t start : {1U, UINT32_MAX - 3'000'000}) {
        ReplayWindow window;
        std::set<uint32_t> seen;
        int64_t highest = 0;
        for (int i = 0; i < 100'000; ++i) {
            const int64_t reach = random() % 300 ? 30 : 12'000;
            const int64_t guess =
                std::max<int64_t>(highest, start) + int64_t(between(random, 0, 2 * reach)) - reach;
            const auto sequence = static_cast<uint32_t>(std::clamp<int64_t>(guess, 1, UINT32_MAX));
            const Rejection expected = highest - sequence >= ReplayWindow::kSize
                                           ? Rejection(Drop::too_old)
                                       : seen.count(sequence) ? Rejection(Drop::replayed)
                                                              : std::nullopt;
            ASSERT_EQ(window.check(sequence), expected);
            if (!expected) {
                window.accept(sequence);
                seen.insert(sequence);
                highest = std::max<int64_t>(highest, sequence);
            }
        }
    }
}

} // namespace
} // namespace surelink::test
