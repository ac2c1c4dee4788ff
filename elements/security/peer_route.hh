// How the host reaches one path's peer: the peer's endpoints, and the address that the host sends
// from. It tells the path's roaming when those change. All of it is for between slots.
#pragma once

#include "core/path/path_control.hh"
#include "elements/api/layer.hh"

namespace surelink {

class PeerRoute {
  public:
    // False, with nothing changed, unless the text is a list of at most eight endpoints.
    static bool set_endpoints(const String& text, KeyingSettings& settings);

    // A file that is missing or bad changes nothing.
    void read_file(KeyingSettings& settings) const;
    void follow_file(PathControl& control, Time now); // when `next_read` has come

    void start(PathControl& control, Time now) const; // before the first turn

    // Asks the carrier. Only the way to this peer counts, so a change on the LAN's side does not show.
    void review(PathControl& control, Time now);
    // After a turn: whether cells go elsewhere now, so that a review is due.
    bool note_remote(const Endpoint& remote, bool moved);

    uint8_t answer_by(uint8_t called) const { // see Carrier; this may be asked in a slot
        return carrier && called ? carrier->answer_by(exit, called) : exit ? exit : called;
    }

    String file;
    Time next_read = kNever;
    Carrier* carrier = nullptr;
    uint8_t exit = 0;              // the carrier's name for a configured device and address
    std::optional<Address> source; // from which the host sends to the peer

  private:
    std::optional<Address> source_for(Endpoint to) const;
    std::optional<size_t> mtu_for(Endpoint to) const;

    Endpoint reviewed_;
    std::optional<size_t> mtu_;
    std::optional<Address> own_choice_; // the source, had the peer not called another address
};

} // namespace surelink
