/* Sockets. */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <linux/filter.h>
#include <linux/if_packet.h>

#include "syscall/rows.h"

static const struct syscall_row get_socket_rows[] = {
    /* Its length counts instructions, not bytes. */
    OP(SO_GET_FILTER, {NO_ARGUMENTS}, WRITES(MEASURED(3, 4, struct sock_filter))),
};

static const struct syscall_row get_tcp_rows[] = {
    OP(TCP_ZEROCOPY_RECEIVE, {NO_ARGUMENTS}, REFUSED(ENOPROTOOPT, "it maps packets into memory")),
};

/* The start of struct ipt_replace and ip6t_replace, whose headers clash with the C library's. */
struct firewall_table {
    char name[32];
    uint32_t layout[13], counter_count;
    uint64_t counters;
};

static const struct syscall_row set_ip_rows[] = {
    NEW_OP(IPT_SO_SET_REPLACE, 64, {NO_ARGUMENTS},
           WRITES(OUTPUT(SHAPE_INDIRECT, 3, UPDATED, .size = sizeof(struct firewall_table),
                         .unit = sizeof(uint64_t[2]), FIELD(struct firewall_table, counter_count),
                         .pointer = offsetof(struct firewall_table, counters)))),
};

static const struct syscall_row set_socket_rows[] = {
    OP(SO_RCVLOWAT, {NO_ARGUMENTS}, STOPS),
};

/* Only options that do more than read or fill their buffer are listed. */
#define OPTIONS(array)                                                                             \
    .operations = (&(const struct syscall_operations){.known = ROWS(array), .argument = 2})

static const struct syscall_row get_level_rows[] = {
    OP(SOL_SOCKET, {NO_ARGUMENTS}, OPTIONS(get_socket_rows)),
    OP(SOL_TCP, {NO_ARGUMENTS}, OPTIONS(get_tcp_rows)),
    OP(SOL_IP, {NO_ARGUMENTS}),
    OP(SOL_IPV6, {NO_ARGUMENTS}),
};

static const struct syscall_row set_level_rows[] = {
    OP(SOL_SOCKET, {NO_ARGUMENTS}, OPTIONS(set_socket_rows)),
    OP(SOL_TCP, {NO_ARGUMENTS}),
    OP(SOL_IP, {NO_ARGUMENTS}, OPTIONS(set_ip_rows)),
    OP(SOL_IPV6, {NO_ARGUMENTS}, OPTIONS(set_ip_rows)),
    OP(SOL_PACKET, {NO_ARGUMENTS}),
    OP(SOL_XDP, {NO_ARGUMENTS},
       REFUSED(ENOPROTOOPT, "the kernel would write to the program's memory at any time")),
};

static const struct syscall_operations get_levels = {.known = ROWS(get_level_rows), .argument = 1};
static const struct syscall_operations set_levels = {.known = ROWS(set_level_rows), .argument = 1};

#define ADDRESS(index) OUTPUT(SHAPE_ADDRESS, index, OUTPUT_ON_SUCCESS, .count = (index) + 1)

static const struct syscall_row rows[] = {
    CALL(socket, {SOCKET_DOMAIN, SOCKET_TYPE, INT}),
    /* The descriptors are stored before the sockets are made, which can fail. */
    CALL(socketpair, {SOCKET_DOMAIN, SOCKET_TYPE, INT, FD_PAIR_OUT},
         WRITES(OBJECT(3, int[2], UPDATED_ALWAYS))),
    CALL(bind, {FD, ADDRESS_IN, INT}, PUBLIC),
    CALL(listen, {FD, INT}, PUBLIC),
    CALL(connect, {FD, ADDRESS_IN, INT}, BLOCKS),
    CALL(accept, {FD, ADDRESS_OUT, POINTER}, BLOCKS, WRITES(ADDRESS(1))),
    CALL(accept4, {FD, ADDRESS_OUT, POINTER, FD_FLAGS}, BLOCKS, WRITES(ADDRESS(1))),
    CALL(shutdown, {FD, INT}, PUBLIC),
    CALL(getsockname, {FD, ADDRESS_OUT, POINTER}, WRITES(ADDRESS(1))),
    CALL(getpeername, {FD, ADDRESS_OUT, POINTER}, WRITES(ADDRESS(1))),
    CALL(getsockopt, {FD, OPERATION, OPERATION, POINTER, POINTER}, .operations = &get_levels,
         WRITES(MEASURED(3, 4, char))),
    CALL(setsockopt, {FD, OPERATION, OPERATION, DATA_IN, INT}, .operations = &set_levels),

    CALL(sendto, {FD, DATA_IN, SIZE, MESSAGE_FLAGS, ADDRESS_IN, INT}, BLOCKS, .hook = HOOK_WRITE),
    CALL(sendmsg, {FD, MESSAGE_IN, MESSAGE_FLAGS}, BLOCKS, .hook = HOOK_WRITE),
    CALL(sendmmsg, {FD, POINTER, UINT, MESSAGE_FLAGS}, BLOCKS, .hook = HOOK_WRITE,
         WRITES(PARTS(1, 2, struct mmsghdr, FILLED | OUTPUT_IS_READ,
                      SYSCALL_MEMBER(struct mmsghdr, msg_len)))),
    CALL(recvfrom, {FD, DATA_OUT, SIZE, MESSAGE_FLAGS, ADDRESS_OUT, POINTER}, BLOCKS,
         WRITES(BYTES(1, 2), ADDRESS(4))),
    CALL(recvmsg, {FD, MESSAGE_OUT, MESSAGE_FLAGS}, BLOCKS,
         WRITES(OUTPUT(SHAPE_MESSAGE, 1, OUTPUT_ON_SUCCESS))),
    CALL(recvmmsg, {FD, POINTER, UINT, MESSAGE_FLAGS, POINTER}, BLOCKS,
         WRITES(OUTPUT(SHAPE_MESSAGES, 1, OUTPUT_ON_SUCCESS, .count = 2),
                IN_OUT(4, struct timespec))),
};

const struct syscall_rows syscall_socket_rows = ROWS(rows);
