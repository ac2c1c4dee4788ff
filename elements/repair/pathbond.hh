#pragma once

#include <click/notifier.hh>

#include "core/wire/aggfrag.hh"
#include "elements/repair/repairing.hh"

CLICK_DECLS

/*
=c

PathBond([I<keywords> BACKUPS, TIMEOUT])

=s classification

sends one ordered stream over several paths, and repairs it across them

=d

Input 0 pulls IP packets from a TFCQueue, and packs them as a TFCPad does. Each further output is pulled by the
SlotScheduler of one path, which must lead to a SurelinkESP, and gets the next cell of one stream. The
input with the same number takes the peer's cells from that path. Output 0 emits them once each and in order, for a
TFCUnpad. There are up to 16 paths, as a rule SurelinkBondedPaths.

It repairs as a TFCRepair does, with the same limits. Codes cover the cells of all paths, and what is missing is sent
again by another path than before, so a cut loses nothing that the other paths can carry within a second. All cells hold as much as the smallest. A path that is over 10 ms
slower than another gets data only while that one is full.

Data takes the first of these that exist: good paths that are up, then those that are recovering, then good backups, then
all that are not silent, then all. A throttled path counts as good. If the peer has no PathBond, one such path carries everything, without repair.

=over 8

=item BACKUPS

The numbers of outputs, separated by spaces.

=item TIMEOUT

As TFCRepair's. It must be above the difference between the paths' delays.

=back

=e

  ... -> TFCQueue -> bond :: PathBond -> TFCUnpad -> FlowExpand -> ...
  bond[1] -> [0]first[2] -> [1]bond;
  bond[2] -> [0]second[2] -> [2]bond;

=h state read-only

C<on>, or C<unused> while the peer does not bond.

=h paths read-only

For each path, the name of its StealthSampler, or C<->.

=h shares read-only

Each path's share of the room for data. C<configured_weights> has 0 for a backup, and otherwise 1.

=h count read-only

Cells sent. C<data_bytes> and C<pad_bytes> say, for each path, how much of them was inner packets and how much
was not. The other counters are as TFCRepair's; C<reserve> and C<lost> have a number for each path.

=h drops read-only

Cells and inner packets dropped.

=h drop_details read-only

A line for each reason: its name, the count, and seconds since the last.

=h reset write-only

Zeroes the counters.

=a

TFCRepair, TFCQueue, TFCUnpad, PathDisperse, ConsistentHashSplit
*/
class PathBond : public surelink::RepairingElement {
  public:
    PathBond() : RepairingElement(0) {}
    const char* class_name() const override { return "PathBond"; }
    const char* port_count() const override { return "2-17/="; }
    const char* processing() const override { return "lh/hl"; }
    const char* flow_code() const override { return "xy/yx"; }
    void* port_cast(bool is_output, int port, const char* name) override;

    int configure(Vector<String>& conf, ErrorHandler* errh) override;
    int initialize(ErrorHandler* errh) override;
    void take_state(Element* old, ErrorHandler*) override;
    void add_handlers() override;

    surelink::PacketPtr on_pull_from(int port) override;
    void on_push(int port, surelink::PacketPtr cell) override {
        receive(port - 1, std::move(cell));
    }

  private:
    // To each path, this element is what makes its cells.
    struct Path : surelink::Layer {
        surelink::Role role() const override { return surelink::Role::cells; }
        int join(surelink::PathStack& own, ErrorHandler* errh) override;
        void prepare(surelink::CellPlan& plan) override;
        void on_event(surelink::PathStack&, surelink::PathEvent event, surelink::Time) override;
        surelink::Load load() const override;
        int rank() const;

        PathBond* owner = nullptr;
        surelink::PathStack* stack = nullptr;
        bool backup = false, used = false, bonded = false;
        size_t size = 0; // of its cells; zero before it has keys
        uint32_t spi = 0;
        bool had_room = true; // at the end of its last slot
        uint64_t packets = 0, data_bytes = 0, pad_bytes = 0;
    };
    // And to the queue, it is one clock.
    struct Puller : surelink::Layer {
        surelink::Role role() const override { return surelink::Role::clock; }
    };

    void choose_paths();
    void tell_queues();
    bool leaves_to_faster(const Path& path) const;
    size_t symbol_size() const;
    size_t pack(Path& path, surelink::MutableBytes payload);
    template <class Show>
    std::string joined(const Show& show) const;

    std::vector<Path> paths_;
    Puller puller_;
    Notifier never_empty_{NotifierSignal::busy_signal()};
    surelink::PathStack* queues_ = nullptr;
    surelink::Packer packer_;
    surelink::PacketPtr packet_; // whose bytes the packer is reading
    uint32_t packed_for_ = 0;    // the SPI, where the peer does not bond
};

CLICK_ENDDECLS
