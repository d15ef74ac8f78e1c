#!/bin/bash
# To whoever waits for it, reprise stops, goes on and ends as the program would, whichever of them
# the signals are sent to. Each trace is whole.
source "$TESTS/lib.sh"

# Usage: expect_recorded_job STEP...
expect_recorded_job() {
    rm -rf trace
    expect_status 0 "$PROGRAMS/job_shell" "$*" "$REPRISE" record --counter soft -o trace "$PROGRAMS/job"
    expect_status 0 "$REPRISE" replay trace
}

expect_job() {
    expect_status 0 "$PROGRAMS/job_shell" "$*" "$PROGRAMS/job"
    expect_recorded_job "$@"
}

works='say:ping hear:ping'
steps=()
for signal in TSTP TTIN TTOU; do
    for stopped in job leader program; do
        for continued in job leader program; do
            steps+=("$signal>$stopped stopped:$signal CONT>$continued $works")
        done
    done
done
expect_job "${steps[@]}" exited
expect_job "STOP>"{job,program}" stopped:STOP CONT>"{job,leader}" $works" exited
expect_job "STOP>program stopped:STOP CONT>program $works exited"

# A stop that is taken back at once leaves nothing behind.
expect_job "TSTP>leader CONT>leader $works exited"

suspend="TSTP>job stopped:TSTP CONT>job $works"
expect_job "say:thread hear:thread $suspend $suspend TSTP>program stopped:TSTP CONT>program exited"
expect_job "say:child hear:child $suspend $suspend exited"
expect_job "say:stubborn hear:ignoring $suspend exited"
expect_job say:handler hear:handler "TSTP>"{job,leader,program}" stopped:TSTP CONT>job hear:back" exited

# A child that was not stopped goes on.
expect_job "say:waker hear:waker TSTP>program stopped:TSTP USR1>job $works exited"

expect_job 'TSTP>job stopped:TSTP KILL>program killed:KILL'
expect_job 'TSTP>job stopped:TSTP TERM>job CONT>job killed:TERM'
expect_job 'say:stop-group stopped:STOP CONT>job hear:stop-group exited'
expect_job 'say:thread say:child hear:child say:kill-group killed:KILL'

# Here the shell would have its prompt back already, but reprise waits for the child.
expect_recorded_job "say:leave hear:leave $suspend exited"
