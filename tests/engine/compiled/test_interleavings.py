"""Orders of events in executor.c that last too briefly to force with threads."""

import shutil
from pathlib import Path

import pytest

from tests.support import run

EXECUTOR = Path(__file__).parents[3] / "engine/compiled/executor.c"

LATE_THIEF = """
#include <assert.h>

static int fail(void **args) { return 1; }

int main(void) {
    uint64_t calls[] = {(uintptr_t) fail, 0};
    int64_t offsets[] = {0, 0, 1};
    int32_t successors[] = {0};
    StepExecutor *ex = executor_new(1, calls, offsets, successors, 2);
    executor_reset(ex, 1, NULL, 0);
    executor_open(ex);
    Worker *owner = executor_start_turn(ex, 0, 0), *thief = executor_start_turn(ex, 1, 1);

    /* The thief decides to look for a step, and then loses its core. */
    assert(enter(ex) && may_go_on(ex, thief));
    assert(executor_work(ex, owner) == STEP_FAILED);
    assert(executor_work(ex, owner) == TURN_IS_OVER);
    assert(take(ex, thief, NATIVE) == NO_STEP);
}
"""


@pytest.mark.skipif(
    not (shutil.which("cc") and EXECUTOR.exists()), reason="needs cc and the source"
)
def test_a_step_that_has_failed_cannot_be_stolen_and_run_again(tmp_path):
    program = tmp_path / "late_thief"
    run(["cc", "-pthread", "-include", EXECUTOR, "-o", program, "-x", "c", "-"], input=LATE_THIEF)
    run([program])
