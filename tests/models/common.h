/* What the models share. README.md explains the conventions. */

/* This marks a wake-up. check.py takes out each in turn, and requires a counterexample. */
#define WAKE(action) action

/* Test a condition in one step, and leave the enclosing `do` if it is false. */
#define need(condition) if :: condition :: else -> break fi

#define when(condition, action) if :: condition -> action :: else fi
#define maybe(action) if :: true -> action :: true fi

#define all_three(test) (test(0) && test(1) && test(2))
#define any_of_three(test) (test(0) || test(1) || test(2))

/* Fail in any reachable state in which the condition holds. */
#define FORBID(condition) active proctype monitor() { atomic { condition -> assert(false) } }
