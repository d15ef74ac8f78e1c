/* relation.h: begins and ends the relation of tracer and tracee, and follows it through forks,
 * execs and deaths. */
#pragma once

#include "record/state/recorder.h"

void relation_attach(struct thread *tracer, struct thread *tracee, bool seizes, unsigned options);
void relation_detach(struct thread *tracee, int signal);

/* Brings up to date what waits go by, which cannot be read once the tracee is dead. */
void relation_refresh(struct thread *tracee);

/* The thread that PTRACE_TRACEME would make the tracer, or NULL if that is not in the recording. */
struct thread *relation_find_parent(const struct thread *thread);

/* For a clone with these flags. Returns the event that the parent is to stop for, or 0. */
int relation_follow_spawn(struct thread *parent, struct thread *child, uint64_t flags);
void relation_follow_exec(struct thread *thread);

/* Each seized thread reports that signal with a stop of its own. */
void relation_follow_sigcont(struct process *receiver);

/* For a thread that is ending: lets its tracees go, or kills them. */
void relation_release_tracees(struct thread *tracer);

/* For one whose task is dead: leaves the news with its tracer, if it has one. */
void relation_follow_death(struct thread *thread);
