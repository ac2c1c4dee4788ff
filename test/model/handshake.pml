/* The handshake, collisions and changes of keys, for Spin.
 *
 * At first the WAN is hostile: it delivers what was ever sent in any order, twice or never, either
 * end may call at any moment, and one may restart. Then it turns perfect, and time goes in rounds of
 * one silence limit each. The claims are that no step is stuck, that no cell is delivered after one
 * that was sent under later keys, and that cells are delivered both ways after two such rounds.
 *
 * With -DHYBRID, ML-KEM follows the two messages. The caller then has one exchange at a time, which a
 * later response may displace, and each end has keys only once the other's part is whole.
 *
 * With -DPLANTED, SAs are ordered by their first cells, and any authentic cell is a sign of life.
 */
#ifndef HOSTILE_CALLS
#define HOSTILE_CALLS 3
#endif
#define ROUNDS 2
#define SESSIONS (HOSTILE_CALLS + 2 * ROUNDS + 1) /* 0 is none */
#define peer(e) (1 - (e))                         /* end 0 has the lower key */

/* What one end knows of a session. Numbers rise over all runs, so they also stand for the time. */
typedef Half {
    byte serial; /* of its own Hello */
    byte made;   /* its serial number when it got the keys */
    byte turn;   /* when it took the session up for sending; the other end cannot know this */
    bit open;    /* its call may still be answered */
    bit keyed, used;
    bit waits;   /* for the other end's part of ML-KEM */
    bit offered; /* its own part is in the WAN */
    bit sent;    /* cells of its own under these keys are in the WAN */
};
typedef Session {
    bit caller, answered;
    Half at[2]
};
typedef End {
    byte serial, turns;
    byte sending, newest;
    byte delivered_turn;
    bit alive, delivered /* in this round */
};

Session session[SESSIONS];
End end[2];
byte sessions, i;
bit restarted;

inline call(e) {
    sessions++;
    end[e].serial++;
    session[sessions].caller = e;
    session[sessions].at[e].serial = end[e].serial;
    session[sessions].at[e].open = 1
}

inline end_own_kem(e) {
    for (i : 1 .. sessions) {
        session[i].at[e].waits = session[i].at[e].waits && session[i].caller != e
    }
    i = 0
}

inline adopt(e, s) {
    for (i : 1 .. sessions) { session[i].at[e].open = 0 }
    end_own_kem(e);
    end[e].sending = s;
    end[e].turns++;
    session[s].at[e].turn = end[e].turns;
#ifdef HYBRID /* no cell goes under keys that lack either part */
    assert(session[s].at[0].offered && session[s].at[1].offered);
#endif
    session[s].at[e].sent = 1
}

#define can_answer(e, s) (s <= sessions && session[s].caller != e && !session[s].answered)
inline answer(e, s) {
    end[e].serial++;
    session[s].answered = 1;
    session[s].at[e].serial = end[e].serial;
#ifdef HYBRID
    session[s].at[e].waits = 1
#else
    session[s].at[e].keyed = 1
#endif
}

#define can_complete(e, s) (session[s].answered && session[s].at[e].open)
inline get_keys(e, s) {
    session[s].at[e].keyed = 1;
    session[s].at[e].made = end[e].serial;
    adopt(e, s)
}
inline complete(e, s) {
#ifdef HYBRID
    for (i : 1 .. sessions) { session[i].at[e].open = 0 }
    end_own_kem(e);
    session[s].at[e].waits = 1;
    session[s].at[e].offered = 1
#else
    get_keys(e, s)
#endif
}

#define can_conclude(e, s) (session[s].at[e].waits && session[s].at[peer(e)].offered)
inline conclude(e, s) {
    session[s].at[e].waits = 0;
    if
    :: session[s].caller == e -> get_keys(e, s)
    :: else -> session[s].at[e].keyed = 1; session[s].at[e].offered = 1
    fi
}

#define own(e) session[end[e].sending]
#ifdef PLANTED
#define follows(e, s) true
#define goes_back(e, s) false
#else
#define follows(e, s) \
    (session[s].at[peer(e)].serial > session[end[e].newest].at[peer(e)].serial)
#define goes_back(e, s) (own(e).at[e].serial > session[s].at[e].serial)
#endif
#define wins_collision(e, s) \
    (e == 0 && end[e].sending != 0 && own(e).caller == e && \
     own(e).at[e].made >= session[s].at[e].serial)

#define can_open(e, s) (session[s].at[peer(e)].sent && session[s].at[e].keyed)
inline take_cell(e, s) {
    if
    :: !session[s].at[e].used && follows(e, s) ->
        end[e].newest = s;
        if
        :: session[s].caller != e && !goes_back(e, s) && !wins_collision(e, s) -> adopt(e, s)
        :: else
        fi
    :: else
    fi;
    session[s].at[e].used = 1;
    if
    :: s == end[e].newest ->
#ifndef PLANTED /* so that it is the recovery that fails */
        assert(session[s].at[peer(e)].turn >= end[e].delivered_turn);
#endif
        end[e].delivered_turn = session[s].at[peer(e)].turn;
        end[e].alive = 1;
        end[e].delivered = 1
    :: else ->
#ifdef PLANTED
        end[e].alive = 1
#else
        skip
#endif
    fi
}

inline restart(e) {
    restarted = 1;
    for (i : 1 .. sessions) {
        session[i].at[e].open = 0;
        session[i].at[e].waits = 0;
        session[i].at[e].keyed = 0
    }
    i = 0;
    end[e].sending = 0;
    end[e].newest = 0
}

inline forget_round() {
    end[0].alive = 0; end[1].alive = 0;
    end[0].delivered = 0; end[1].delivered = 0
}

/* Each end opens the cells that the other sends now. */
#define flows_to(e) (end[peer(e)].sending != 0 && can_open(e, end[peer(e)].sending))
inline stream(e) {
    if
    :: flows_to(e) -> s = end[peer(e)].sending; take_cell(e, s); s = 0
    :: else
    fi
}

/* Of the newest call of one end, on a perfect WAN. */
#define is_calling(e) (calls[e] != 0 && can_answer(peer(e), calls[e]))
#define is_answered(e) (calls[e] != 0 && can_complete(e, calls[e]))
#define is_news(e) (flows_to(e) && !session[end[peer(e)].sending].at[e].used)

active proctype wan() {
    byte s, round, calls[2];
    bit e;

    do
    :: atomic {
        if :: e = 0 :: e = 1 fi;
        select (s : 1 .. HOSTILE_CALLS);
        if
        :: s == 1 && sessions < HOSTILE_CALLS -> call(e)
        :: s == 1 && !restarted -> restart(e)
        :: can_answer(e, s) -> answer(e, s)
        :: can_complete(e, s) -> complete(e, s)
        :: can_conclude(e, s) -> conclude(e, s)
        :: can_open(e, s) -> take_cell(e, s)
        :: else
        fi;
        forget_round();
        e = 0; s = 0
    }
    :: break
    od;

    do
    :: atomic { forget_round(); stream(0); stream(1); stream(0) }
       if
       :: round == ROUNDS -> break
       :: else -> round++
       fi;
       atomic {
           if :: !end[0].alive -> call(0); calls[0] = sessions :: else -> calls[0] = 0 fi;
           if :: !end[1].alive -> call(1); calls[1] = sessions :: else -> calls[1] = 0 fi
       }
       do
       :: atomic { is_calling(0) -> answer(1, calls[0]) }
       :: atomic { is_calling(1) -> answer(0, calls[1]) }
       :: atomic { is_answered(0) -> complete(0, calls[0]) }
       :: atomic { is_answered(1) -> complete(1, calls[1]) }
       :: atomic { can_conclude(0, calls[0]) -> conclude(0, calls[0]) }
       :: atomic { can_conclude(1, calls[0]) -> conclude(1, calls[0]) }
       :: atomic { can_conclude(0, calls[1]) -> conclude(0, calls[1]) }
       :: atomic { can_conclude(1, calls[1]) -> conclude(1, calls[1]) }
       :: atomic { is_news(0) -> stream(0) }
       :: atomic { is_news(1) -> stream(1) }
       :: else -> break
       od
    od;
    assert(end[0].delivered && end[1].delivered)
}
