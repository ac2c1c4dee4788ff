#include "surelink.h"

#include <collections/hashtable.h>
#include <encoding/payloads/ts_payload.h>
#include <processing/jobs/callback_job.h>
#include <processing/jobs/send_dpd_job.h>
#include <threading/mutex.h>

// RFC 9347, section 6.1.4. The flags ask for its congestion control, and for no fragments.
#define NOTIFY_AGGFRAG ((notify_type_t)16442)
#define DEMANDS 0x03
#define SECONDS_BETWEEN_CHECKS 10

typedef enum { NOT_OFFERED, OFFERED, OFFERED_WITH_DEMANDS } offer_t;

// By IKE_SA: what the peer's last message with traffic selectors said of AGGFRAG.
static mutex_t* mutex;
static hashtable_t* offers;

static offer_t offer_in(ike_sa_t* ike_sa) {
    mutex->lock(mutex);
    const offer_t offer = (uintptr_t)offers->get(offers, ike_sa);
    mutex->unlock(mutex);
    return offer;
}

const char* negotiation_objection(int peer, ipsec_mode_t mode) {
    const offer_t offer = offer_in(charon->bus->get_sa(charon->bus));
#ifdef HAVE_IPTFS
    const bool agreed = mode == MODE_IPTFS;
    const char* advice = "the peer has not agreed to AGGFRAG; set mode = iptfs at both ends, or "
                         "Padding = off";
#else
    const bool agreed = mode == MODE_TUNNEL && offer != NOT_OFFERED && peer_is_padded(peer);
    const char* advice =
        "the peer has not agreed to AGGFRAG; set mode = iptfs there, or Padding = off";
#endif
    if (mode != MODE_TUNNEL && !agreed)
        return "it is not in tunnel mode";
    if (agreed != peer_is_padded(peer))
        return agreed ? "with Padding = off, set mode = tunnel" : advice;
    return agreed && offer == OFFERED_WITH_DEMANDS
               ? "the peer asks for AGGFRAG without fragments, or with its congestion control"
               : NULL;
}

#ifndef HAVE_IPTFS
static void offer_aggfrag(ike_sa_t* ike_sa, message_t* message) {
    const bool asks = message->get_request(message);
    ts_payload_t* remote =
        (ts_payload_t*)message->get_payload(message, asks ? PLV2_TS_RESPONDER : PLV2_TS_INITIATOR);
    linked_list_t* selectors = remote ? remote->get_traffic_selectors(remote) : NULL;
    if (!selectors)
        return;
    if (peer_is_padded(peer_of(selectors, FALSE)) && (asks || offer_in(ike_sa) == OFFERED))
        message->add_notify(message, FALSE, NOTIFY_AGGFRAG, chunk_from_chars(0));
    selectors->destroy_offset(selectors, offsetof(traffic_selector_t, destroy));
}
#endif

static bool on_message(listener_t* self, ike_sa_t* ike_sa, message_t* message, bool incoming,
                       bool plain) {
    if (incoming)
        stack_note_message();
    // By now charon has matched it with a request, and checked it if there are keys.
    if (incoming && plain && !message->get_request(message)) {
        host_t* from = message->get_source(message);
        link_tell(chunk_empty, "answered %H %u", from, from->get_port(from));
    }
    if (!plain || !ike_sa || !message->get_payload(message, PLV2_TS_INITIATOR))
        return TRUE;
    if (!incoming) {
#ifndef HAVE_IPTFS
        offer_aggfrag(ike_sa, message);
#endif
        return TRUE;
    }
    notify_payload_t* notify = message->get_notify(message, NOTIFY_AGGFRAG);
    const chunk_t flags = notify ? notify->get_notification_data(notify) : chunk_empty;
    const offer_t offer = !notify                                    ? NOT_OFFERED
                          : flags.len != 0 && flags.ptr[0] & DEMANDS ? OFFERED_WITH_DEMANDS
                                                                     : OFFERED;
    mutex->lock(mutex);
    offers->put(offers, ike_sa, (void*)(uintptr_t)offer);
    mutex->unlock(mutex);
    return TRUE;
}

static bool on_state(listener_t* self, ike_sa_t* ike_sa, ike_sa_state_t state) {
    mutex->lock(mutex);
    if (state == IKE_DESTROYING)
        offers->remove(offers, ike_sa);
    mutex->unlock(mutex);
    return TRUE;
}

// It is the connection's own remote_ts that says whose it is. Were that to span two peers, either
// could ask for the other's addresses.
static int owner_of(child_cfg_t* config) {
#ifdef HAVE_IPTFS
    linked_list_t* allowed = config->get_traffic_selectors(config, FALSE, NULL);
#else
    linked_list_t* allowed = config->get_traffic_selectors(config, FALSE, NULL, NULL, FALSE);
#endif
    const int peer = peer_of(allowed, FALSE);
    allowed->destroy_offset(allowed, offsetof(traffic_selector_t, destroy));
    return peer;
}

static bool on_narrow(listener_t* self, ike_sa_t* ike_sa, child_sa_t* child_sa, narrow_hook_t when,
                      linked_list_t* local, linked_list_t* remote) {
    child_cfg_t* config = child_sa->get_config(child_sa);
    const int peer = owner_of(config);
    const bool proposing = when == NARROW_INITIATOR_PRE_NOAUTH || when == NARROW_INITIATOR_PRE_AUTH;
    const char* reason = peer == NO_PEER
                             ? "its remote_ts must overlap the AllowedIPs of exactly one peer"
                         : config->get_inactivity(config) != 0
                             ? "inactivity would make IKE follow the traffic; remove it"
                             : NULL;
    if (reason)
        link_refuse(peer, reason);
    if (!reason || !proposing)
        peer_narrow(reason ? NO_PEER : peer, remote);
    return TRUE;
}

// The gateway cannot tell a dead peer from a quiet one, unless IKE asks.
static job_requeue_t check_peers(void* unused) {
    enumerator_t* each = charon->controller->create_ike_sa_enumerator(charon->controller, FALSE);
    for (ike_sa_t* ike_sa; each->enumerate(each, &ike_sa);) {
        peer_cfg_t* config = ike_sa->get_peer_cfg(ike_sa);
        if (ike_sa->get_state(ike_sa) == IKE_ESTABLISHED && config && config->get_dpd(config) == 0)
            lib->processor->queue_job(lib->processor,
                                      (job_t*)send_dpd_job_create(ike_sa->get_id(ike_sa)));
    }
    each->destroy(each);
    return JOB_RESCHEDULE(SECONDS_BETWEEN_CHECKS);
}

static listener_t listener = {
    .message = on_message, .ike_state_change = on_state, .narrow = on_narrow};

void negotiation_start(void) {
    mutex = mutex_create(MUTEX_TYPE_DEFAULT);
    offers = hashtable_create(hashtable_hash_ptr, hashtable_equals_ptr, 8);
    charon->bus->add_listener(charon->bus, &listener);
    lib->scheduler->schedule_job(lib->scheduler,
                                 (job_t*)callback_job_create(check_peers, NULL, NULL, NULL),
                                 SECONDS_BETWEEN_CHECKS);
}

void negotiation_stop(void) {
    charon->bus->remove_listener(charon->bus, &listener);
    offers->destroy(offers);
    mutex->destroy(mutex);
}
