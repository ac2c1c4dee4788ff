#include "surelink.h"

#include <processing/jobs/callback_job.h>
#include <processing/jobs/rekey_child_sa_job.h>
#include <threading/mutex.h>

// RFC 4303 reserves the SPIs below 256, and the gateway's own messages start with zeros.
#define FIRST_SPI 0x01000000U

typedef struct {
    uintptr_t serial;
    uint32_t spi; // in network order
    host_t* destination;
    bool inbound;
    int peer; // none once the gateway has forgotten it
    uint32_t reqid;
} sa_t;

// Charon has at most a few for each of its CHILD_SAs.
static mutex_t* mutex;
static linked_list_t* sas;
static uintptr_t last_serial;

// Charon goes on to a pair's outbound SA even where the inbound one has been refused.
static __thread bool refused_in_this_message;

void stack_note_message(void) {
    refused_in_this_message = FALSE;
}

// ---- The table

// By its serial number, or else by its name. It needs the mutex.
static sa_t* find(uintptr_t serial, kernel_ipsec_sa_id_t* id) {
    sa_t *found = NULL, *sa = NULL;
    enumerator_t* each = sas->create_enumerator(sas);
    while (!found && each->enumerate(each, &sa))
        if (id ? sa->spi == id->spi && id->dst->ip_equals(id->dst, sa->destination)
               : sa->serial == serial)
            found = sa;
    each->destroy(each);
    return found;
}

// CHILD_SAs with the same traffic selectors have the same reqid.
static bool has_other_child(int peer, uint32_t reqid) {
    bool found = FALSE;
    mutex->lock(mutex);
    enumerator_t* each = sas->create_enumerator(sas);
    for (sa_t* sa; !found && each->enumerate(each, &sa);)
        found = sa->peer == peer && sa->reqid != reqid;
    each->destroy(each);
    mutex->unlock(mutex);
    return found;
}

static void free_sa(void* sa) {
    ((sa_t*)sa)->destination->destroy(((sa_t*)sa)->destination);
    free(sa);
}

// ---- Lifetimes

static job_requeue_t expire(uintptr_t serial, bool for_good) {
    mutex->lock(mutex);
    const sa_t* sa = find(serial, NULL);
    const uint32_t spi = sa ? sa->spi : 0;
    host_t* destination = sa ? sa->destination->clone(sa->destination) : NULL;
    mutex->unlock(mutex);
    if (destination) {
        charon->kernel->expire(charon->kernel, IPPROTO_ESP, spi, destination, for_good);
        destination->destroy(destination);
    }
    return JOB_REQUEUE_NONE;
}

static job_requeue_t rekey(void* serial) {
    return expire((uintptr_t)serial, FALSE);
}

static job_requeue_t end_life(void* serial) {
    return expire((uintptr_t)serial, TRUE);
}

static void schedule(callback_job_cb_t what, uintptr_t serial, uint64_t seconds) {
    if (seconds != 0)
        lib->scheduler->schedule_job(lib->scheduler,
                                     (job_t*)callback_job_create(what, (void*)serial, NULL, NULL),
                                     min(seconds, UINT32_MAX));
}

void stack_renew(void) {
    mutex->lock(mutex);
    enumerator_t* each = sas->create_enumerator(sas);
    for (sa_t* sa; each->enumerate(each, &sa); sa->peer = NO_PEER)
        if (sa->inbound)
            lib->scheduler->schedule_job_ms(
                lib->scheduler, (job_t*)callback_job_create(rekey, (void*)sa->serial, NULL, NULL),
                100);
    each->destroy(each);
    mutex->unlock(mutex);
}

// ---- SAs

static const char* objection(kernel_ipsec_sa_id_t* id, kernel_ipsec_add_sa_t* data, int peer) {
    const lifetime_cfg_t* life = data->lifetime;
    if (peer == NO_PEER)
        return "its remote traffic selectors are not within the AllowedIPs of one peer";
    if (id->proto != IPPROTO_ESP || data->enc_alg != ENCR_AES_GCM_ICV16 || data->esn ||
        (data->enc_key.len != 20 && data->enc_key.len != 36))
        return "set esp_proposals to aes256gcm16 or aes128gcm16, without esn";
    if (data->ipcomp != IPCOMP_NONE)
        return "turn ipcomp off";
    if (!data->encap)
        return "the peer does not put ESP into UDP; it needs NAT traversal";
    if (life->bytes.life || life->bytes.rekey || life->packets.life || life->packets.rekey)
        return "lifetimes in bytes or packets would make IKE follow the traffic; use rekey_time";
    if (data->inbound && has_other_child(peer, data->reqid))
        return "a peer has one child; list all of its networks in that one's local_ts and "
               "remote_ts";
    // The other SA of the pair may come much later, in another exchange.
    return data->inbound ? negotiation_objection(peer, data->mode) : NULL;
}

static status_t add_sa(kernel_ipsec_t* self, kernel_ipsec_sa_id_t* id,
                       kernel_ipsec_add_sa_t* data) {
    const int peer = peer_of(data->inbound ? data->src_ts : data->dst_ts, TRUE);
    if (!data->inbound && refused_in_this_message)
        return FAILED;
    const char* reason = objection(id, data, peer);
    refused_in_this_message = reason && data->inbound;
    if (reason)
        return link_refuse(peer, reason);
    host_t* far = data->inbound ? id->src : id->dst;
    const lifetime_cfg_t* life = data->lifetime;
    if (!link_tell(data->enc_key, "%s %d %u %u %H %u", data->inbound ? "in" : "out", peer,
                   ntohl(id->spi), (unsigned)min(life->time.life, INT32_MAX), far,
                   far->get_port(far)))
        return FAILED;

    sa_t* sa = malloc_thing(sa_t);
    mutex->lock(mutex);
    const uintptr_t serial = ++last_serial;
    *sa = (sa_t){serial, id->spi, id->dst->clone(id->dst), data->inbound, peer, data->reqid};
    sas->insert_last(sas, sa);
    mutex->unlock(mutex);
    schedule(rekey, serial, life->time.rekey);
    schedule(end_life, serial, life->time.life);
    return SUCCESS;
}

static status_t update_sa(kernel_ipsec_t* self, kernel_ipsec_sa_id_t* id,
                          kernel_ipsec_update_sa_t* data) {
    host_t* to = data->new_dst;
    mutex->lock(mutex);
    sa_t* sa = find(0, id);
    if (sa) {
        sa->destination->destroy(sa->destination);
        sa->destination = to->clone(to);
        if (!sa->inbound && sa->peer != NO_PEER)
            link_tell(chunk_empty, "move %d %u %H %u", sa->peer, ntohl(sa->spi), to,
                      to->get_port(to));
    }
    mutex->unlock(mutex);
    return sa ? SUCCESS : NOT_FOUND;
}

static status_t del_sa(kernel_ipsec_t* self, kernel_ipsec_sa_id_t* id,
                       kernel_ipsec_del_sa_t* data) {
    mutex->lock(mutex);
    sa_t* sa = find(0, id);
    if (sa) {
        if (sa->peer != NO_PEER)
            link_tell(chunk_empty, "drop_%s %d %u", sa->inbound ? "in" : "out", sa->peer,
                      ntohl(sa->spi));
        sas->remove(sas, sa, NULL);
        free_sa(sa);
    }
    mutex->unlock(mutex);
    return SUCCESS;
}

static status_t get_spi(kernel_ipsec_t* self, host_t* source, host_t* destination, uint8_t protocol,
                        uint32_t* spi) {
    rng_t* random = lib->crypto->create_rng(lib->crypto, RNG_WEAK);
    const bool drawn = random && random->get_bytes(random, sizeof *spi, (uint8_t*)spi);
    DESTROY_IF(random);
    *spi |= htonl(FIRST_SPI);
    return drawn ? SUCCESS : FAILED;
}

// Charon is told of no traffic at all, so that nothing it does can follow any.
static status_t query_sa(kernel_ipsec_t* self, kernel_ipsec_sa_id_t* id,
                         kernel_ipsec_query_sa_t* data, uint64_t* bytes, uint64_t* packets,
                         time_t* used) {
    *bytes = *packets = 0;
    if (used)
        *used = 0;
    return SUCCESS;
}

// ---- Policies. The gateway's routes and AllowedIPs take their place.

static status_t add_policy(kernel_ipsec_t* self, kernel_ipsec_policy_id_t* id,
                           kernel_ipsec_manage_policy_t* data) {
    if (data->type != POLICY_IPSEC || data->prio != POLICY_PRIORITY_ROUTED)
        return SUCCESS;
    return link_refuse(NO_PEER,
                       "a trap would start IKE when there is traffic; use start_action = start");
}

static status_t query_policy(kernel_ipsec_t* self, kernel_ipsec_policy_id_t* id,
                             kernel_ipsec_query_policy_t* data, time_t* used) {
    *used = 0;
    return SUCCESS;
}

static status_t del_policy(kernel_ipsec_t* self, kernel_ipsec_policy_id_t* id,
                           kernel_ipsec_manage_policy_t* data) {
    return SUCCESS;
}

// ---- The rest

static kernel_feature_t get_features(kernel_ipsec_t* self) {
    return KERNEL_REQUIRE_UDP_ENCAPSULATION;
}

static status_t get_cpi(kernel_ipsec_t* self, host_t* source, host_t* destination, uint16_t* cpi) {
    return NOT_SUPPORTED;
}

static status_t flush(kernel_ipsec_t* self) {
    return NOT_SUPPORTED;
}

static bool bypass_socket(kernel_ipsec_t* self, int descriptor, int family) {
    return TRUE;
}

static bool enable_udp_decap(kernel_ipsec_t* self, int descriptor, int family, uint16_t port) {
    return TRUE;
}

static void destroy(kernel_ipsec_t* self) {
    sas->destroy_function(sas, free_sa);
    mutex->destroy(mutex);
}

kernel_ipsec_t* stack_create(void) {
    static kernel_ipsec_t stack = {
        .get_features = get_features,
        .get_spi = get_spi,
        .get_cpi = get_cpi,
        .add_sa = add_sa,
        .update_sa = update_sa,
        .query_sa = query_sa,
        .del_sa = del_sa,
        .flush_sas = flush,
        .add_policy = add_policy,
        .query_policy = query_policy,
        .del_policy = del_policy,
        .flush_policies = flush,
        .bypass_socket = bypass_socket,
        .enable_udp_decap = enable_udp_decap,
        .destroy = destroy,
    };
    mutex = mutex_create(MUTEX_TYPE_DEFAULT);
    sas = linked_list_create();
    return &stack;
}
