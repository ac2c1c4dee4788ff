#include "surelink.h"

#include <collections/array.h>
#include <threading/mutex.h>
#include <threading/thread.h>

#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

// As in elements/security/daemon_link.hh.
#define MAX_RECORD 16384
// Charon is told that this is its port, whichever the gateway has. Any other looks like a NAT.
#define OWN_PORT 4500

typedef struct {
    bool padded;
    linked_list_t* prefixes;
} peer_t;

// Only the receiving thread changes these, and it holds the mutex then.
static mutex_t* mutex;
static int gateway = -1;
static bool ready;
static array_t* peers;

// ---- Peers

static void forget_peers(void) {
    for (peer_t peer; array_remove(peers, ARRAY_TAIL, &peer);)
        peer.prefixes->destroy_offset(peer.prefixes, offsetof(traffic_selector_t, destroy));
}

static void add_peer(char* words) {
    char* rest = NULL;
    const char* kind = strtok_r(words, " ", &rest);
    peer_t peer = {kind && streq(kind, "padded"), linked_list_create()};
    for (char* word; (word = strtok_r(NULL, " ", &rest));) {
        traffic_selector_t* prefix = traffic_selector_create_from_cidr(word, 0, 0, 65535);
        if (prefix)
            peer.prefixes->insert_last(peer.prefixes, prefix);
    }
    array_insert(peers, ARRAY_TAIL, &peer);
}

static bool in_any(traffic_selector_t* selector, linked_list_t* others) {
    bool found = FALSE;
    enumerator_t* each = others->create_enumerator(others);
    for (traffic_selector_t* other; !found && each->enumerate(each, &other);)
        found = selector->is_contained_in(selector, other);
    each->destroy(each);
    return found;
}

// Returns what the two lists share. With `whole`, it says whether that is all of the first.
static linked_list_t* intersect(linked_list_t* selectors, linked_list_t* prefixes, bool* whole) {
    linked_list_t* shared = linked_list_create();
    *whole = TRUE;
    enumerator_t* outer = selectors->create_enumerator(selectors);
    for (traffic_selector_t* selector; outer->enumerate(outer, &selector);) {
        *whole = *whole && in_any(selector, prefixes);
        enumerator_t* inner = prefixes->create_enumerator(prefixes);
        for (traffic_selector_t* prefix; inner->enumerate(inner, &prefix);) {
            traffic_selector_t* part = selector->get_subset(selector, prefix);
            if (part)
                shared->insert_last(shared, part);
        }
        inner->destroy(inner);
    }
    outer->destroy(outer);
    return shared;
}

int peer_of(linked_list_t* selectors, bool fit) {
    int found = NO_PEER, overlapping = 0;
    mutex->lock(mutex);
    peer_t peer;
    for (int number = 0; ready && array_get(peers, number, &peer); ++number) {
        bool whole = FALSE;
        linked_list_t* shared = intersect(selectors, peer.prefixes, &whole);
        if (shared->get_count(shared) != 0) {
            ++overlapping;
            found = whole || !fit ? number : NO_PEER;
        }
        shared->destroy_offset(shared, offsetof(traffic_selector_t, destroy));
    }
    mutex->unlock(mutex);
    return overlapping == 1 ? found : NO_PEER;
}

bool peer_is_padded(int number) {
    peer_t peer;
    mutex->lock(mutex);
    const bool padded = number != NO_PEER && array_get(peers, number, &peer) && peer.padded;
    mutex->unlock(mutex);
    return padded;
}

void peer_narrow(int number, linked_list_t* selectors) {
    peer_t peer;
    bool whole = FALSE;
    mutex->lock(mutex);
    linked_list_t* shared = number != NO_PEER && array_get(peers, number, &peer)
                                ? intersect(selectors, peer.prefixes, &whole)
                                : linked_list_create();
    mutex->unlock(mutex);
    traffic_selector_t* selector = NULL;
    while (selectors->remove_first(selectors, (void**)&selector) == SUCCESS)
        selector->destroy(selector);
    while (shared->remove_first(shared, (void**)&selector) == SUCCESS)
        selectors->insert_last(selectors, selector);
    shared->destroy(shared);
}

// ---- To the gateway

bool link_tell(chunk_t data, const char* format, ...) {
    char line[256];
    va_list arguments;
    va_start(arguments, format);
    const int length = vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    struct iovec parts[] = {{line, length}, {"\n", 1}, {data.ptr, data.len}};
    const struct msghdr record = {.msg_iov = parts, .msg_iovlen = countof(parts)};
    mutex->lock(mutex);
    const bool sent = ready && sendmsg(gateway, &record, MSG_NOSIGNAL) > 0;
    mutex->unlock(mutex);
    return sent;
}

status_t link_refuse(int peer, const char* reason) {
    DBG1(DBG_KNL, "Surelink refuses the SA: %s", reason);
    link_tell(chunk_from_str((char*)reason), "refused %u", (unsigned)peer);
    return FAILED;
}

static status_t send_packet(socket_t* self, packet_t* packet) {
    host_t* to = packet->get_destination(packet);
    return link_tell(packet->get_data(packet), "ike %H %u", to, to->get_port(to)) ? SUCCESS
                                                                                  : FAILED;
}

// ---- From the gateway

static void hang_up(void) {
    mutex->lock(mutex);
    close(gateway);
    gateway = -1;
    ready = FALSE;
    forget_peers();
    mutex->unlock(mutex);
}

static void call_gateway(void) {
    static bool complained;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const char* path = lib->settings->get_str(lib->settings, "%s.plugins.surelink.socket",
                                              "/run/surelink/sl0.ike", lib->ns);
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    const struct timeval patience = {.tv_sec = 2};
    const int made = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    setsockopt(made, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    const bool reached = connect(made, (struct sockaddr*)&address, sizeof address) == 0;
    if (!reached && !complained)
        DBG1(DBG_NET, "waiting for Surelink at %s: %s", path, strerror(errno));
    complained = !reached;
    mutex->lock(mutex);
    gateway = made;
    mutex->unlock(mutex);
    if (!reached)
        hang_up();
}

static packet_t* read_packet(const char* words, chunk_t data) {
    char from[64], to[64];
    unsigned short port = 0;
    if (sscanf(words, "%63s %hu %63s", from, &port, to) != 3)
        return NULL;
    host_t* source = host_create_from_string(from, port);
    host_t* destination = host_create_from_string(to, OWN_PORT);
    if (source && destination)
        return packet_create_from_data(source, destination, chunk_clone(data));
    DESTROY_IF(source);
    DESTROY_IF(destination);
    return NULL;
}

static packet_t* obey(char* record, size_t size) {
    char* end = memchr(record, '\n', size);
    if (!end)
        return NULL;
    *end++ = '\0';
    if (strpfx(record, "ike "))
        return read_packet(record + 4, chunk_create((u_char*)end, size - (end - record)));
    const bool completes = streq(record, "ready 1");
    mutex->lock(mutex);
    if (strpfx(record, "peer "))
        add_peer(record + 5);
    mutex->unlock(mutex);
    if (completes) {
        DBG1(DBG_NET, "connected to Surelink, which has %d IKE peers", array_count(peers));
        stack_renew();
        mutex->lock(mutex);
        ready = TRUE;
        mutex->unlock(mutex);
    } else if (strpfx(record, "ready ")) {
        DBG1(DBG_NET, "this Surelink needs a newer plugin; build it again");
    }
    return NULL;
}

// Charon ends this thread by cancelling it, which it may do only where it waits.
static status_t receive_packet(socket_t* self, packet_t** packet) {
    static char record[MAX_RECORD];
    for (*packet = NULL; !*packet;) {
        if (gateway < 0)
            call_gateway();
        const bool before = thread_cancelability(TRUE);
        const ssize_t size = gateway < 0 ? 0 : recv(gateway, record, sizeof record, 0);
        const bool gone = size == 0 || (size < 0 && errno != EINTR);
        if (gone && !ready)
            usleep(200000);
        thread_cancelability(before);
        if (size > 0)
            *packet = obey(record, size);
        else if (gone && gateway >= 0)
            hang_up();
    }
    return SUCCESS;
}

static uint16_t get_port(socket_t* self, bool nat_traversal) {
    return OWN_PORT;
}

static socket_family_t supported_families(socket_t* self) {
    return SOCKET_FAMILY_BOTH;
}

static void destroy_socket(socket_t* self) {}

socket_t* link_socket(void) {
    static socket_t own = {.receive = receive_packet,
                           .send = send_packet,
                           .get_port = get_port,
                           .supported_families = supported_families,
                           .destroy = destroy_socket};
    return &own;
}

void link_start(void) {
    mutex = mutex_create(MUTEX_TYPE_DEFAULT);
    peers = array_create(sizeof(peer_t), 0);
}

void link_stop(void) {
    hang_up();
    array_destroy(peers);
    mutex->destroy(mutex);
}
