/* strangers.h: what can be learnt about processes outside the recording. Those that /proc hides
 * from us are missed. */
#pragma once

#include "record/state/recorder.h"

/* How far a stranger has got with a file. */
enum grip { GRIP_NONE, GRIP_READS, GRIP_CAN_WRITE, GRIP_CAN_STORE };

struct grips {
    enum grip most;
    int count; /* Of descriptors and mappings. */
};

/* Reads the maps and descriptors of every process. */
void strangers_survey(struct recorder *recorder);

/* As of the last survey. */
struct grips strangers_grips(const struct recorder *recorder, dev_t device, ino_t inode);

/* Whether a new file is worth a survey. When they come thick and fast, a recent one stands. */
bool strangers_may_have(const struct recorder *recorder, ino_t inode);

/* Whether a survey now would go unnoticed in the time that the recording takes. */
bool strangers_survey_is_cheap(const struct recorder *recorder);

/* Whether the process, which may have ended, is neither in the recording nor reprise. */
bool strangers_include(const struct recorder *recorder, pid_t process);
