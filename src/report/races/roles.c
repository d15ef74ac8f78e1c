#include "report/races/roles.h"

#include <fnmatch.h>
#include <string.h>

#include "base/alloc.h"

#define ALLOCATOR(size) .allocates = OPERAND_RESULT, .length = (size)

static const struct role roles[] = {
    {"malloc valloc pvalloc _Zn[wa]m _Zn[wa]m[RS]*", ALLOCATOR(OPERAND_FIRST)},
    {"calloc", ALLOCATOR(OPERAND_PRODUCT)},
    {"memalign aligned_alloc", ALLOCATOR(OPERAND_SECOND)},
    {"realloc", ALLOCATOR(OPERAND_SECOND), .frees = true},
    {"posix_memalign", .allocates = OPERAND_STORED, .length = OPERAND_THIRD},
    {"free cfree free_sized _Zd[la]Pv _Zd[la]Pv[mR]* _Zd[la]PvSt*", .frees = true},
    {"malloc_usable_size", .measures = true},

    /* Their instructions read past the ends of what they are given. */
    {"memcpy memmove mempcpy __memcpy_chk __memmove_chk __mempcpy_chk", .writes = OPERAND_FIRST,
     .reads = {OPERAND_SECOND}, .length = OPERAND_THIRD},
    {"memset __memset_chk strncpy stpncpy", .writes = OPERAND_FIRST, .length = OPERAND_THIRD},
    {"bzero explicit_bzero", .writes = OPERAND_FIRST, .length = OPERAND_SECOND},
    {"memcmp bcmp __memcmpeq", .reads = {OPERAND_FIRST, OPERAND_SECOND}, .length = OPERAND_THIRD},
    {"strlen strnlen", .reads = {OPERAND_FIRST}, .length = OPERAND_RESULT},
    {"strcpy stpcpy", .writes = OPERAND_FIRST, .reads = {OPERAND_SECOND}, .length = OPERAND_ONE},
    {"strcmp strcasecmp", .reads = {OPERAND_FIRST, OPERAND_SECOND}, .length = OPERAND_ONE},
    {"strchr strrchr strchrnul", .reads = {OPERAND_FIRST}, .length = OPERAND_ONE},
    {"sprintf vsprintf __sprintf_chk __vsprintf_chk", .writes = OPERAND_FIRST,
     .length = OPERAND_ONE},
    {"snprintf vsnprintf __snprintf_chk __vsnprintf_chk", .writes = OPERAND_FIRST,
     .length = OPERAND_ONE_IF_ROOM},

    /* One locked instruction would count both ways. */
    {"pthread_mutex_unlock", .conduct = CONDUCT_SHOWS_LOCKS | CONDUCT_RELEASES},
    {"pthread_mutex_*lock", .conduct = CONDUCT_SHOWS_LOCKS | CONDUCT_ACQUIRES},
    {"sem_wait sem_trywait sem_timedwait sem_clockwait", .conduct = CONDUCT_ACQUIRES},
    {"pthread_join pthread_*join_np", .conduct = CONDUCT_ACQUIRES},
    {"sem_post", .conduct = CONDUCT_RELEASES},
    {"pthread_rwlock_*rdlock", .lock = LOCK_TO_READ},
    {"pthread_rwlock_*wrlock", .lock = LOCK_TO_WRITE},
    {"pthread_rwlock_unlock", .lock = LOCK_UNLOCK},
    {"exit __cxa_atexit __cxa_finalize flockfile ftrylockfile funlockfile",
     .conduct = CONDUCT_SHOWS_LOCKS | CONDUCT_USUAL},

    {"_ZN*alloc..sync..Arc$*Clone$GT$5clone* _[ZR]*9ScopeData29increment_num_running_threads*",
     .conduct = CONDUCT_RELEASES | CONDUCT_ACCESSES},

    /* Their bookkeeping would put one thread's end ahead of the next one's start. */
    {"pthread_create pthread_detach pthread_getattr_np __cxa_thread_atexit_impl", .conduct = 0},
    {"_[ZR]*3std*11thread_info16set_current_info* _[ZR]*3std*11thread_info19delete_current_info*",
     .conduct = 0},
    /* A stream's first use asks the kernel what kind of file it has. */
    {"_IO_file_doallocate", .conduct = 0},
};

static bool has_name(const struct role *role, const char *name) {
    for (const char *next = role->names; *next; next += strspn(next, " ")) {
        char pattern[64] = "";
        size_t length = strcspn(next, " ");
        memcpy(pattern, next, length);
        if (*pattern == *name && fnmatch(pattern, name, 0) == 0)
            return true;
        next += length;
    }
    return false;
}

const struct role *role_find(const char *symbol) {
    AUTO_FREE char *name = alloc_checked(strndup(symbol, strcspn(symbol, "@")));
    for (size_t i = 0; i < ARRAY_LENGTH(roles); i++)
        if (has_name(&roles[i], name))
            return &roles[i];
    return NULL;
}
