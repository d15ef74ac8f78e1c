/* The machine as a whole: its identity, mounts, modules, keys and security policies. */
#include <sys/sysinfo.h>
#include <sys/utsname.h>

#include <linux/dqblk_xfs.h>
#include <linux/keyctl.h>
#include <linux/quota.h>

#include "syscall/rows.h"

static const struct syscall_row syslog_rows[] = {
    NEW_OP(SYSLOG_ACTION_CLOSE, 0, {NO_ARGUMENTS}),
    NEW_OP(SYSLOG_ACTION_OPEN, 1, {NO_ARGUMENTS}),
    NEW_OP(SYSLOG_ACTION_READ, 2, {DATA_OUT, INT}, BLOCKS, WRITES(BYTES(1, 2))),
    NEW_OP(SYSLOG_ACTION_READ_ALL, 3, {DATA_OUT, INT}, WRITES(BYTES(1, 2))),
    NEW_OP(SYSLOG_ACTION_READ_CLEAR, 4, {DATA_OUT, INT}, WRITES(BYTES(1, 2))),
    NEW_OP(SYSLOG_ACTION_CLEAR, 5, {NO_ARGUMENTS}),
    NEW_OP(SYSLOG_ACTION_CONSOLE_OFF, 6, {NO_ARGUMENTS}),
    NEW_OP(SYSLOG_ACTION_CONSOLE_ON, 7, {NO_ARGUMENTS}),
    NEW_OP(SYSLOG_ACTION_CONSOLE_LEVEL, 8, {POINTER, INT}),
    NEW_OP(SYSLOG_ACTION_SIZE_UNREAD, 9, {NO_ARGUMENTS}),
    NEW_OP(SYSLOG_ACTION_SIZE_BUFFER, 10, {NO_ARGUMENTS}),
};

/* The kernel gives these options no names, and the file system's name no bound. */
static const struct syscall_row sysfs_rows[] = {
    NEW_OP(1, 1, {STRING}),
    NEW_OP(2, 2, {UINT, STRING_OUT}, WRITES(IN_OUT(2, char[256]))),
    NEW_OP(3, 3, {NO_ARGUMENTS}),
};

/* A buffer that is too small may be left alone, and the result is then the size needed. */
#define KEY_DATA(index) WRITES(ARRAY(index, (index) + 1, char, FILLED | OUTPUT_IS_READ))
#define PUBLIC_KEY_DATA REFUSED(EOPNOTSUPP, "its output's size is in another argument's structure")

static const struct syscall_row keyctl_rows[] = {
    OP(KEYCTL_GET_KEYRING_ID, {INT, INT}),
    OP(KEYCTL_JOIN_SESSION_KEYRING, {STRING}),
    OP(KEYCTL_UPDATE, {INT, POINTER, SIZE}),
    OP(KEYCTL_REVOKE, {INT}),
    OP(KEYCTL_CHOWN, {INT, INT, INT}),
    OP(KEYCTL_SETPERM, {INT, HEX}),
    OP(KEYCTL_DESCRIBE, {INT, STRING_OUT, UINT}, KEY_DATA(2)),
    OP(KEYCTL_CLEAR, {INT}),
    OP(KEYCTL_LINK, {INT, INT}),
    OP(KEYCTL_UNLINK, {INT, INT}),
    OP(KEYCTL_SEARCH, {INT, STRING, STRING, INT}),
    OP(KEYCTL_READ, {INT, POINTER, SIZE}, KEY_DATA(2)),
    OP(KEYCTL_INSTANTIATE, {INT, POINTER, SIZE, INT}),
    OP(KEYCTL_NEGATE, {INT, UINT, INT}),
    OP(KEYCTL_SET_REQKEY_KEYRING, {INT}),
    OP(KEYCTL_SET_TIMEOUT, {INT, UINT}),
    OP(KEYCTL_ASSUME_AUTHORITY, {INT}),
    OP(KEYCTL_GET_SECURITY, {INT, STRING_OUT, SIZE}, KEY_DATA(2)),
    OP(KEYCTL_SESSION_TO_PARENT, {NO_ARGUMENTS}),
    OP(KEYCTL_REJECT, {INT, UINT, UINT, INT}),
    OP(KEYCTL_INSTANTIATE_IOV, {INT, POINTER, UINT, INT}),
    OP(KEYCTL_INVALIDATE, {INT}),
    OP(KEYCTL_GET_PERSISTENT, {INT, INT}),
    OP(KEYCTL_DH_COMPUTE, {POINTER, POINTER, SIZE, POINTER}, KEY_DATA(2)),
    OP(KEYCTL_PKEY_QUERY, {INT, INT, STRING, POINTER}, WRITES(OUT(4, struct keyctl_pkey_query))),
    OP(KEYCTL_PKEY_ENCRYPT, {POINTER, STRING, POINTER, POINTER}, PUBLIC_KEY_DATA),
    OP(KEYCTL_PKEY_DECRYPT, {POINTER, STRING, POINTER, POINTER}, PUBLIC_KEY_DATA),
    OP(KEYCTL_PKEY_SIGN, {POINTER, STRING, POINTER, POINTER}, PUBLIC_KEY_DATA),
    OP(KEYCTL_PKEY_VERIFY, {POINTER, STRING, POINTER, POINTER}),
    OP(KEYCTL_RESTRICT_KEYRING, {INT, STRING, STRING}),
    OP(KEYCTL_MOVE, {INT, INT, INT, HEX}),
    OP(KEYCTL_CAPABILITIES, {POINTER, SIZE}, WRITES(ARRAY(1, 2, char, OUTPUT_ON_SUCCESS))),
    OP(KEYCTL_WATCH_KEY, {INT, FD, INT}),
};

#define QUOTA(command, ...)                                                                        \
    { .name = #command, .key = QCMD((uint32_t)(command), 0), __VA_ARGS__ }

static const struct syscall_row quota_rows[] = {
    QUOTA(Q_SYNC),
    QUOTA(Q_QUOTAON),
    QUOTA(Q_QUOTAOFF),
    QUOTA(Q_GETFMT, WRITES(OUT(3, uint32_t))),
    QUOTA(Q_GETINFO, WRITES(OUT(3, struct if_dqinfo))),
    QUOTA(Q_SETINFO),
    QUOTA(Q_GETQUOTA, WRITES(OUT(3, struct if_dqblk))),
    QUOTA(Q_SETQUOTA),
    QUOTA(Q_GETNEXTQUOTA, WRITES(OUT(3, struct if_nextdqblk))),
    QUOTA(Q_XQUOTAON),
    QUOTA(Q_XQUOTAOFF),
    QUOTA(Q_XGETQUOTA, WRITES(OUT(3, struct fs_disk_quota))),
    QUOTA(Q_XSETQLIM),
    QUOTA(Q_XGETQSTAT, WRITES(OUT(3, struct fs_quota_stat))),
    QUOTA(Q_XQUOTARM),
    QUOTA(Q_XQUOTASYNC),
    QUOTA(Q_XGETQSTATV, WRITES(IN_OUT(3, struct fs_quota_statv))),
    QUOTA(Q_XGETNEXTQUOTA, WRITES(OUT(3, struct fs_disk_quota))),
};

static const struct syscall_operations syslog_operations = {
    .known = ROWS(syslog_rows), .argument = 0, OTHERS_GET(EINVAL)};
static const struct syscall_operations sysfs_operations = {
    .known = ROWS(sysfs_rows), .argument = 0, OTHERS_GET(EINVAL)};
static const struct syscall_operations keyctl_operations = {
    .known = ROWS(keyctl_rows), .argument = 0, OTHERS_GET(EOPNOTSUPP)};
static const struct syscall_operations quota_by_path = {
    .known = ROWS(quota_rows), .argument = 0, .modifiers = SUBCMDMASK, OTHERS_GET(EINVAL)};
static const struct syscall_operations quota_by_fd = {
    .known = ROWS(quota_rows), .argument = 1, .modifiers = SUBCMDMASK, OTHERS_GET(EINVAL)};

static const struct syscall_row rows[] = {
    CALL(uname, {POINTER}, WRITES(OUT(0, struct utsname))),
    CALL(sysinfo, {POINTER}, WRITES(OUT(0, struct sysinfo))),
    CALL(getrandom, {DATA_OUT, SIZE, HEX}, WRITES(BYTES(0, 1))),
    CALL(syslog, {OPERATION}, BLOCKS, .operations = &syslog_operations),
    CALL(sysfs, {OPERATION}, .operations = &sysfs_operations),
    CALL(sethostname, {DATA_IN, INT}),
    CALL(setdomainname, {DATA_IN, INT}),
    CALL(acct, {STRING}, STOPS),
    CALL(vhangup, {NO_ARGUMENTS}, STOPS),
    CALL(reboot, {HEX, HEX, HEX, POINTER}, STOPS),
    CALL(kexec_load, {POINTER, SIZE, POINTER, HEX}, STOPS),
    CALL(kexec_file_load, {FD, FD, SIZE, STRING, HEX}, STOPS),
    CALL(init_module, {POINTER, SIZE, STRING}, STOPS),
    CALL(finit_module, {FD, STRING, HEX}, STOPS),
    CALL(delete_module, {STRING, HEX}, STOPS),
    CALL(swapon, {STRING, HEX}, STOPS),
    CALL(swapoff, {STRING}, STOPS),

    /* Mounting can wait for a file system's server. */
    CALL(mount, {STRING, STRING, STRING, HEX, POINTER}, BLOCKS, .hook = HOOK_MOUNT),
    CALL(umount2, {STRING, HEX}, BLOCKS),
    CALL(pivot_root, {STRING, STRING}, STOPS),
    CALL(open_tree, {DIRECTORY, STRING, HEX}),
    CALL(open_tree_attr, {DIRECTORY, STRING, HEX, POINTER, SIZE}),
    CALL(move_mount, {DIRECTORY, STRING, DIRECTORY, STRING, HEX}, STOPS),
    CALL(mount_setattr, {DIRECTORY, STRING, AT_FLAGS, POINTER, SIZE}),
    CALL(fsopen, {STRING, HEX}, .hook = HOOK_MOUNT),
    CALL(fsconfig, {FD, UINT, STRING, POINTER, INT}, BLOCKS),
    CALL(fsmount, {FD, HEX, HEX}),
    CALL(fspick, {DIRECTORY, STRING, HEX}),
    CALL(statmount, {POINTER, POINTER, SIZE, HEX}, WRITES(ARRAY(1, 2, char, UPDATED))),
    CALL(listmount, {POINTER, POINTER, SIZE, HEX}, WRITES(ARRAY(1, 2, uint64_t, FILLED))),
    CALL(listns, {POINTER, POINTER, SIZE, HEX}, WRITES(ARRAY(1, 2, uint64_t, FILLED))),
    /* If it rejects the structure's size, it puts its own in the second word. */
    CALL(perf_event_open, {POINTER, INT, INT, FD, HEX}, .hook = HOOK_PERF_OPEN,
         WRITES(OBJECT(0, uint32_t[2], OUTPUT_ON_ERROR | OUTPUT_IS_READ))),
    CALL(quotactl, {OPERATION, STRING, INT, POINTER}, STOPS, .operations = &quota_by_path),
    CALL(quotactl_fd, {FD, OPERATION, INT, POINTER}, STOPS, .operations = &quota_by_fd),

    CALL(add_key, {STRING, STRING, POINTER, SIZE, INT}),
    CALL(request_key, {STRING, STRING, STRING, INT}, BLOCKS),
    CALL(keyctl, {OPERATION}, STOPS, .operations = &keyctl_operations),
    CALL(landlock_create_ruleset, {POINTER, SIZE, HEX}),
    CALL(landlock_add_rule, {FD, INT, POINTER, HEX}),
    CALL(landlock_restrict_self, {FD, HEX}, .hook = HOOK_LANDLOCK),
    CALL(lsm_get_self_attr, {UINT, POINTER, POINTER, HEX}, WRITES(MEASURED(1, 2, char))),
    CALL(lsm_set_self_attr, {UINT, POINTER, UINT, HEX}, STOPS),
    CALL(lsm_list_modules, {POINTER, POINTER, HEX}, WRITES(MEASURED(0, 1, char))),
};

const struct syscall_rows syscall_system_rows = ROWS(rows);
