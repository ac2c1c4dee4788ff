// Handshake, size and address messages: from strangers, and from a peer that has its private key
// but follows no rules.
#include "test/core/pair.hh"
#include "test/fuzz/fuzz.hh"

namespace surelink::fuzz {
namespace {

using test::Datagram;

// It plays `a`, against a real `b`.
class HostilePeer {
  public:
    explicit HostilePeer(Input& input) : input_(input) {
        if (input.number() & 1)
            pair_.b.settings.endpoint.reset();
        pair_.b.settings.options = input.number();
        pair_.b.start(pair_.now);
    }

    void step() {
        const uint8_t choice = input_.number();
        source_ = pair_.a.address;
        source_.port += choice >> 6;
        switch (choice % 8) {
        case 0:
            return send(input_.piece());
        case 1:
            return send_with_macs(input_.piece());
        case 2:
            return initiate();
        case 3:
            return respond();
        case 4:
            return send_cell();
        case 5:
            return send_size();
        case 6:
            return send_address();
        default:
            return wait(input_.number() * 1ms);
        }
    }

    void wait(Duration time) {
        pair_.run(time);
        for (const Datagram& sent : pair_.wire)
            REQUIRE(sent.bytes.size() + sent.to.overhead() <= pair_.b.settings.packet_size);
    }

  private:
    void send(Bytes datagram) {
        if (is_message(datagram) || !check_esp_size(datagram))
            pair_.b.receive({pair_.now, source_, pair_.b.address, std::move(datagram)}, pair_.now);
    }
    void send_with_macs(Bytes message) {
        append_macs(message, pair_.a.settings.peer, std::nullopt);
        send(std::move(message));
    }
    const Datagram* last(MessageType type) const {
        const auto found = std::find_if(pair_.wire.rbegin(), pair_.wire.rend(),
                                        [type](const Datagram& sent) { return sent.is(type); });
        return found == pair_.wire.rend() ? nullptr : &*found;
    }

    // A good one, with any of its bits flipped.
    Bytes hello() {
        Hello good;
        good.spi = kFirstSpi;
        good.lowest_rate = Rate(1'000'000);
        good.packet_size = 1400;
        Bytes bytes = good.encode(Hello::kSize + input_.number() * 8);
        for (uint8_t& byte : MutableBytes(bytes).first(Hello::kSize))
            byte ^= input_.number();
        return bytes;
    }

    void use(ByteView their_hello, const Key& key) {
        const std::optional<Hello> theirs = Hello::decode(their_hello);
        REQUIRE(theirs);
        sa_.emplace(SaKeys::derive(theirs->spi, key), 0);
    }

    void initiate() {
        Bytes message = start_message(MessageType::initiation, kFirstSpi), payload;
        const auto state = noise::Initiator::start(prologue(), identity_, pair_.a.settings.peer,
                                                   KeyPair::generate(random_), hello(), message);
        send_with_macs(std::move(message));
        wait(40ms);
        if (const Datagram* response = last(MessageType::response))
            if (const auto keys = state->finish(noise_part(response->bytes), Key(), payload))
                use(payload, keys->from_initiator);
    }

    void respond() {
        const Datagram* call = last(MessageType::initiation);
        if (!call)
            return;
        Bytes message = start_message(MessageType::response, initiator_spi(call->bytes)), payload;
        const auto state =
            noise::Responder::accept(prologue(), identity_, noise_part(call->bytes), payload);
        REQUIRE(state);
        use(payload,
            state->answer(KeyPair::generate(random_), Key(), hello(), message)->from_responder);
        send_with_macs(std::move(message));
    }

    void send_cell() {
        const size_t payload = input_.number() * 8;
        Bytes cell(sealed_size(payload));
        if (sa_ && sa_->seal(cell, payload, kNextHeaderAggfrag))
            send(std::move(cell));
    }

    void send_size() {
        const auto type = input_.number() & 1 ? MessageType::size_probe : MessageType::size_report;
        const SizeMessage content{input_.number(), input_.number(), input_.number<uint16_t>()};
        if (sa_)
            send(seal_size_message(type, content, sa_->keys().spi, sa_->keys().probe_key,
                                   least_size(type) + input_.number() * 8, random_));
    }

    void send_address() {
        const AddressMessage content{AddressMessage::Kind{input_.number()},
                                     input_.number<uint64_t>(),
                                     {Address::of(input_.exactly(16)), input_.number<uint16_t>()},
                                     input_.number()};
        if (sa_)
            send(seal_address_message(content, sa_->keys().spi, sa_->keys().probe_key,
                                      least_size(MessageType::address) + input_.number() * 8));
    }

    Input& input_;
    test::Pair pair_;
    Endpoint source_;
    KeyPair identity_{pair_.a.private_key};
    Random random_ = test::seeded(3);
    std::optional<OutboundSa> sa_;
};

const Target handshake("handshake", [](Input input) {
    HostilePeer peer(input);
    for (int steps = 0; input && steps < 32; ++steps)
        peer.step();
    peer.wait(30ms);
});

} // namespace
} // namespace surelink::fuzz
