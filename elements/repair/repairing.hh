// What TFCRepair and PathBond share: the way in, its budget, and the handlers.
#pragma once

#include "core/repair/repairer.hh"
#include "elements/api/element.hh"
#include "elements/api/path_stack.hh"

namespace surelink {

class RepairingElement : public BaseElement, protected Clock::Alarm, RepairReceiver::Sink {
  protected:
    // Symbols leave by that output.
    explicit RepairingElement(int inward) : BaseElement{kEmitsPlaintext}, inward_(inward) {}

    // For configure(). `timeout` counts if it was `given`.
    int set_up(size_t paths, const Timestamp& timeout, bool given, ErrorHandler* errh);
    void note_event(const PathStack& path, PathEvent event);
    void take_over(RepairingElement& before);
    void expose_repair(const std::function<void()>& reset_more = {});

    void receive(size_t way, PacketPtr cell);
    // A cell without new data, in the place of `spare` if there is one.
    PacketPtr make_cell(size_t way, size_t size, PacketPtr spare = nullptr);

    std::optional<Repairer> repairer_;

  private:
    Time deadline() const override { return std::max(repairer_->receiver.deadline(), rest_until_); }
    void on_deadline(Time now) override;
    void on_symbol(ByteView symbol, uint32_t skipped) override;
    void apply_timeout();
    template <class Show>
    std::string for_each_path(const Show& show) const;

    int inward_;
    std::optional<Duration> timeout_;
    PacketPtr arriving_; // while it is being taken in
    Time rest_until_;
};

} // namespace surelink
