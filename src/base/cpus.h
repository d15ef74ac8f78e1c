/* cpus.h: how many CPUs reprise can keep busy. */
#pragma once

/* Those that the calling thread may run on, within the quota of its cgroup and of those above that.
 * At least 1. Ask before binding the thread to a CPU. */
unsigned usable_cpus(void);

/* The least quota in CPUs, rounded up, or UINT_MAX for none. `memberships` is the text of
 * /proc/PID/cgroup, and `root` the folder at which the cgroups are mounted. */
unsigned cpus_within_quota(const char *memberships, const char *root);
