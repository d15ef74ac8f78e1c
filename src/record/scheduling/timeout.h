/* timeout.h: ends a recording that has run for too long, so that its trace is whole. */
#pragma once

#include "record/state/recorder.h"

/* Call it once a period. Time that chaos has added does not count. */
void timeout_check(struct recorder *recorder);

/* Logs where every thread is, and kills them all. Call it between turns. */
void timeout_end_program(struct recorder *recorder);
