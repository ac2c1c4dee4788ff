#pragma once

#include <click/timer.hh>

#include "elements/api/element.hh"

CLICK_DECLS

/*
=c

SurelinkLockstep(FILENAME)

=s control

lets a program take turns with a simulation

=d

Under C<--simtime>, a graph does not wait for the client of a ControlSocket, so what that reads and writes
differs from run to run. This element holds simulated time still while its client calls handlers, and lets it
run when the client says for how long. C<surelink monitor> and C<surelink trace> recognize it, and then keep
its time. C<surelink simulate> adds one to a graph, and runs the monitor on it.

It listens on a UNIX socket, and the graph does not start until one client has connected. When that leaves,
the driver is asked to stop. It refuses to load in real time.

The protocol is ControlSocket's C<READ> and C<WRITEDATA>, with up to 65536 bytes, and one more command:
C<RUN> and a number of nanoseconds. That is answered when they have passed, with C<200> and the time in
nanoseconds. The greeting ends in C<lockstep> and, if a RandomSeed makes the simulation repeatable, a number
from which the client can draw its own random numbers. A refused write is explained on standard error.

=a

ControlSocket, RandomSeed, StealthSampler
*/
class SurelinkLockstep : public Element {
  public:
    const char* class_name() const override { return "SurelinkLockstep"; }
    const char* port_count() const override { return "0/0"; }
    const char* processing() const override { return AGNOSTIC; }

    int configure(Vector<String>& conf, ErrorHandler* errh) override;
    int initialize(ErrorHandler* errh) override;
    void cleanup(CleanupStage) override;
    void run_timer(Timer*) override;

  private:
    // These return false once the client has gone, or a signal has come.
    bool greet();
    bool serve();
    bool call(const std::string& name, const std::optional<std::string>& value);
    bool receive();
    bool send(const std::string& text);

    std::string path_, greeting_, received_;
    surelink::Descriptor listener_, client_;
    surelink::Time now_; // as the client is told it
    Timer timer_{this};
};

CLICK_ENDDECLS
