// The plugin that makes strongSwan's charon the IKE daemon of a Surelink gateway. It is charon's socket,
// so IKE goes through the gateway's port and schedule, and its IPsec stack, so the SAs go there too.
//
//   link.c         the connection to the gateway's SurelinkIKE, its list of peers, and IKE's datagrams
//   stack.c        SAs and their lifetimes
//   negotiation.c  traffic selectors, AGGFRAG, and finding dead peers
//   plugin.c       what charon loads
//
// scripts/charon-plugin defines HAVE_IPTFS for strongSwan 6.0.2 and later, which negotiate AGGFRAG
// themselves.
#pragma once

#include <daemon.h>

#define NO_PEER (-1)

// ---- link.c. Peers are known by their places in the gateway's list.

void link_start(void);
void link_stop(void);
socket_t* link_socket(void);

// One record: a line, and data after it. False if the gateway is not there.
bool link_tell(chunk_t data, const char* format, ...);
// Logs it, and tells the gateway, whose status shows it. Returns FAILED.
status_t link_refuse(int peer, const char* reason);

// The one peer whose prefixes overlap the selectors. If they must `fit`, it has to hold all of them.
int peer_of(linked_list_t* selectors, bool fit);
bool peer_is_padded(int peer);
// Cuts the selectors down to the peer's prefixes.
void peer_narrow(int peer, linked_list_t* selectors);

// ---- stack.c

kernel_ipsec_t* stack_create(void);
// The gateway is a new one, or has other peers. It gets new SAs, since it cannot know what the old
// ones have sent and received.
void stack_note_message(void); // this thread begins on another one
void stack_renew(void);

// ---- negotiation.c

void negotiation_start(void);
void negotiation_stop(void);
// For the CHILD_SA that this thread is installing. Null if it fits the peer's path.
const char* negotiation_objection(int peer, ipsec_mode_t mode);
