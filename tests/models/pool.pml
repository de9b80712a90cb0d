/* How a pool of three workers wakes and starts threads for its ready ops.
 *
 * Each `atomic` block is one hold of the engine's lock. The queue is only a count of ops, and any
 * op may be found short or long. Ops keep coming for ever, and an op may run for ever. One op at
 * a time may wait, so that a fourth thread replaces its worker.
 *
 * Mirrors engine/executors/pool.py: ThreadPool.submit, ThreadPool.offer, ThreadPool.set_paused,
 *     ThreadPool.let_catch_up, ThreadPool._add_pusher, ThreadPool._wake_pushers,
 *     ThreadPool._give_up_on_primary, ThreadPool._set_blocked, ThreadPool._stop,
 *     ThreadPool._wake_workers, ThreadPool._share_with_teams, ThreadPool._start_worker,
 *     ThreadPool._fail_unserved, ThreadPool._loop, ThreadPool._end_turn, ThreadPool._begin_turn,
 *     ThreadPool._is_left_to_primary, ThreadPool._rest, ThreadPool._choose_team, ThreadPool._take
 * Mirrors engine/executors/sleep.py: Workers.wake_workers, Workers.wake_all, Workers.become_idle,
 *     Workers.sleep, Workers.become_standby, Workers.nap, Workers.end_nap
 * Mirrors engine/executors/teams.py: Teams.choose, Teams.join, Teams.leave, Teams.vacancies,
 *     Teams.share_out
 * Mirrors engine/executors/durations.py: Durations.is_short
 *
 * Scenario PLAIN: the queue is paused and resumed, and in the end the pool stops.
 * Scenario REFUSALS: the system may refuse to start a thread.
 * Scenario TEAMS: an op may open a team of two or three seats, and the engine may break.
 * Scenario PUSHERS: two threads pause, to let the workers catch up.
 */
#include "common.h"

#define LIMIT 3
#define ENOUGH (REFUSALS -> 1 : LIMIT)  /* After a refusal, one active worker must do. */
#define MOST_QUEUED (PUSHERS -> 2 : 3)
#define THREADS 4
#define NOBODY 4
#define me _pid

/* This is where each thread is. Waking a thread moves it from IDLE or NAPPING to WOKEN. */
mtype = { ABSENT, STARTING, WOKEN, IDLE, NAPPING, RUNNING, BLOCKED, SEATED };
mtype at[4] = ABSENT;

byte queued, active_count, searching, blocked;
byte idle[LIMIT], idle_count;
byte primary = NOBODY, standby = NOBODY;
bool is_stalled[4];  /* The worker is in a nap, during which no op has started. */
bool is_paused, is_stopping, is_broken;

bool has_team, is_team_open, is_team_wanted;
byte free_seats, seated;

bool is_listed[2], is_pusher_woken[2];
bool are_pushers_left;  /* The code has left the pushers to their timer. It is for the monitor. */

byte demand, other, is_short, has_napped_in_vain;  /* These are zero while the lock is free. */

#define has_primary (primary != NOBODY)
#define vacancies (is_team_open -> free_seats : 0)
#define spare (active_count < LIMIT -> LIMIT - active_count : 0)
#define may_take (queued && !is_paused && active_count <= LIMIT)

/* Waking. These need the lock. */

inline pop_idle() { idle_count--; other = idle[idle_count]; idle[idle_count] = 0 }

inline share_with_teams() {
    demand = queued + vacancies;
    if
    :: demand - searching - spare > vacancies -> WAKE(is_team_wanted = true)  /* Needed in TEAMS. */
    :: else -> is_team_wanted = false
    fi;
    if
    :: !is_team_open && !seated -> has_team = false; is_team_wanted = false; free_seats = 0
    :: else
    fi
}

inline wake_workers() {
    if
    :: is_paused
    :: else ->
       if :: has_team -> share_with_teams() :: else -> demand = queued fi;
       if
       :: has_primary -> demand = (demand > 0)
       :: !has_primary && demand && standby != NOBODY ->
          WAKE(at[standby] = WOKEN);
          standby = NOBODY
       :: else
       fi;
       do
       :: searching < demand && active_count < LIMIT ->
          active_count++; searching++;
          if
          :: idle_count -> pop_idle();
             WAKE(at[other] = WOKEN)
          :: else -> other = 0;
             do :: at[other] != ABSENT -> other++ :: else -> break od;
             WAKE(at[other] = STARTING)
          fi
       :: else -> break
       od;
       demand = 0; other = 0
    fi
}

inline wake_all() {
    do
    :: idle_count -> pop_idle(); active_count++; searching++;
       WAKE(at[other] = WOKEN)
    :: else -> other = 0; break
    od
}

inline stop() {
    is_stopping = true; queued = 0;
    WAKE(wake_all());
    if
    :: has_team -> WAKE(is_team_wanted = true)  /* Needed in TEAMS. */
    :: else
    fi
}

inline submit() {
    queued < MOST_QUEUED -> queued++;
    WAKE(wake_workers())  /* Needed in PLAIN, REFUSALS. */
}

inline wake_pusher(p) {
    WAKE(is_pusher_woken[p] = true);  /* Needed in PUSHERS. */
    is_listed[p] = false
}

inline wake_pushers() {
    when(is_listed[0], wake_pusher(0));
    when(is_listed[1], wake_pusher(1));
    are_pushers_left = false
}

inline set_blocked(change) {
    blocked = blocked + change; active_count = active_count - change;
    when(primary == me, primary = NOBODY; are_pushers_left = is_listed[0] || is_listed[1]);
    WAKE(wake_workers())
}

/* One turn of a worker. These need the lock. */

inline end_turn() {
    has_napped_in_vain = is_stalled[me];
    if
    :: at[me] == RUNNING ->
       searching++;
       do :: submit() :: break od;  /* The op's successors become ready. */
#if TEAMS
       if
       :: !is_team_open ->  /* The op is a launch. Workers may still sit in the last run. */
          if :: !has_team -> if :: free_seats = 2 :: free_seats = 3 fi :: else fi;
          has_team = true; is_team_open = true; primary = NOBODY
       :: true
       fi
#endif
    :: at[me] == SEATED ->
       searching++;
       do :: !is_team_open && queued < MOST_QUEUED -> submit() :: break od;
       seated--; free_seats++
    :: else ->
       when(standby == me, standby = NOBODY);
       when(is_stalled[me], primary = NOBODY; is_stalled[me] = false)
    fi;
    when(primary == me, primary = NOBODY);
    searching--
}

inline begin_op() {
    queued--; at[me] = RUNNING;
    is_stalled[0] = false; is_stalled[1] = false; is_stalled[2] = false; is_stalled[3] = false;
    if :: !has_team -> primary = me :: true fi
}

#define is_left_to_primary (has_primary && queued && is_short)

inline rest() {
    if
    :: is_left_to_primary && active_count <= LIMIT && standby == NOBODY ->
       assert(!has_napped_in_vain);  /* So one whole nap is enough to replace a stalled primary. */
       standby = me; searching++; is_stalled[me] = true; at[me] = NAPPING
    :: else ->
       active_count--;
       if
       :: !is_stopping && idle_count < LIMIT -> idle[idle_count] = me; idle_count++; at[me] = IDLE
       :: else -> at[me] = ABSENT
       fi
    fi
}

inline turn() {
    if :: is_short = true :: is_short = false fi;
    end_turn();
    if
    :: at[me] == RUNNING || at[me] == SEATED -> at[me] = RUNNING  /* Callbacks or finalisers run. */
    :: vacancies && active_count <= LIMIT -> seated++; free_seats--; at[me] = SEATED
    :: may_take && !is_left_to_primary -> begin_op()
    :: !(vacancies && active_count <= LIMIT) && !(may_take && !is_left_to_primary) -> rest()
    fi;
    is_short = false; has_napped_in_vain = false;
    WAKE(wake_workers());
    if
    :: !has_primary -> WAKE(wake_pushers())  /* Needed in PUSHERS. */
    :: else
    fi
}

/* An op may end, a seat may be given up and a nap may time out at any time. */
#define is_due (at[me] != ABSENT && at[me] != IDLE && at[me] != BLOCKED)

active [THREADS] proctype worker() {
    do
    :: atomic { is_due && !is_broken -> turn() }
    :: atomic { is_due && is_broken -> when(at[me] == SEATED, seated--); at[me] = ABSENT }
    :: atomic { at[me] == RUNNING && !blocked && !is_broken -> at[me] = BLOCKED; set_blocked(1) }
    :: atomic { at[me] == BLOCKED && !is_broken -> at[me] = RUNNING; set_blocked(-1) }
#if REFUSALS
    :: atomic {  /* This is _fail_unserved. */
           at[me] == STARTING -> at[me] = ABSENT;
           when(active_count == 1 && !is_paused, queued = 0);
           active_count--; searching--
       }
#endif
    od
}

active proctype other_threads() {
    do
    :: atomic { !is_stopping && queued < MOST_QUEUED -> submit() }
#if PLAIN
    :: atomic { !is_stopping -> is_paused = !is_paused;
                WAKE(wake_workers()) }
    :: atomic { !is_stopping -> stop() }
#elif TEAMS
    :: is_team_open = false  /* The run ends or is cancelled, without the lock. */
    :: atomic { !is_stopping -> is_broken = true; stop() }
#endif
    od
}

#if PUSHERS
#define self (_pid - THREADS - 1)
active [2] proctype pusher() {
outside:
    atomic {
        if
        :: searching || has_primary -> is_listed[self] = true
        :: else -> WAKE(is_pusher_woken[self] = true)  /* Needed in PUSHERS. */
        fi
    }
asleep:
    if
    :: atomic { is_pusher_woken[self] -> is_pusher_woken[self] = false }
    :: atomic {  /* The wait has timed out, perhaps just before a wake-up. */
           WAKE(wake_pushers());  /* Needed in PUSHERS. */
           if
           :: primary = NOBODY;  /* No op has started meanwhile. */
              WAKE(wake_workers())  /* Needed in PUSHERS. */
           :: true
           fi;
           is_listed[self] = false; is_pusher_woken[self] = false
       }
    fi;
    goto outside
}
#define pusher_sleeps(p) (pusher[THREADS + 1 + p]@asleep && !is_pusher_woken[p])
#else
#define pusher_sleeps(p) false
#endif

#define count(state) ((at[0] == state) + (at[1] == state) + (at[2] == state) + (at[3] == state))

/* No thread will go on unless an op ends or a timer fires. */
#define is_team_leaving (seated && (is_team_wanted || !is_team_open))
#define is_quiet (!count(STARTING) && !count(WOKEN) && !is_team_leaving)

/* The design relies on a nap's timer only while there is a primary. */
#define is_queue_served (count(RUNNING) >= ENOUGH || (has_primary && count(NAPPING)))

/* A pusher relies on a timer while there is a primary or a standby, or once the primary blocks. */
#define may_pushers_sleep (has_primary || count(NAPPING) || are_pushers_left)

/* This is the invariant that sleep.py states. */
#define invariant (!queued || is_paused || searching || active_count >= ENOUGH)

FORBID(!invariant || (is_quiet && (
       (queued && !is_paused && !is_queue_served)
    || (vacancies && !is_broken && count(RUNNING) + seated < LIMIT)
    || (is_stopping && (count(IDLE) || seated))
    || ((pusher_sleeps(0) || pusher_sleeps(1)) && !may_pushers_sleep))))
