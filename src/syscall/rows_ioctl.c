/* The requests of ioctl. The structures are the kernel's: the C library's termios is larger. */
#include <sys/socket.h>

#include <asm/ioctls.h>
#include <asm/termbits.h>
#include <asm/termios.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/hdreg.h>
#include <linux/if.h>
#include <linux/if_arp.h>
#include <linux/if_tun.h>
#include <linux/kd.h>
#include <linux/loop.h>
#include <linux/nsfs.h>
#include <linux/perf_event.h>
#include <linux/random.h>
#include <linux/seccomp.h>
#include <linux/serial.h>
#include <linux/sockios.h>
#include <linux/vt.h>

#include "syscall/rows.h"

// clang-format off
#define REQUEST(label, code, kind, ...) {.name = (label), .key = (code), .arguments = {kind}, __VA_ARGS__}
// clang-format on
#define ACTION(code, ...) REQUEST(#code, code, NO_ARGUMENTS, __VA_ARGS__)
#define TAKES_NUMBER(code, ...) REQUEST(#code, code, INT, __VA_ARGS__)
#define TAKES_POINTER(code, ...) REQUEST(#code, code, POINTER, __VA_ARGS__)
#define GETS(code, type) REQUEST(#code, code, POINTER, WRITES(OUT(2, type)))
#define GETS_UNHOOKED(code, type) REQUEST(#code, code, POINTER, UNHOOKED, WRITES(OUT(2, type)))
#define UPDATES(code, type) REQUEST(#code, code, POINTER, WRITES(IN_OUT(2, type)))
#define LISTS(code, header, length, item)                                                          \
    REQUEST(#code, code, POINTER,                                                                  \
            WRITES(OUTPUT(SHAPE_HEADED, 2, UPDATED_ALWAYS, .size = sizeof(header),                 \
                          .unit = sizeof(item), FIELD(header, length))))

/* For requests that the oldest supported headers lack. */
#define NEW_UPDATES(label, code)                                                                   \
    REQUEST(#label, code, POINTER, WRITES(IN_OUT(2, char[_IOC_SIZE(code)])))
#define PIDFD_NAMESPACE(kind, number)                                                              \
    REQUEST("PIDFD_GET_" #kind "_NAMESPACE", _IO(0xff, number), NO_ARGUMENTS, )
#define PIDFD_INFO(size) NEW_UPDATES(PIDFD_GET_INFO, _IOWR(0xff, 11, char[size]))

/* Each ethtool command sizes its data in its own way. */
enum { ETHTOOL_WINDOW = 64 << 10 };

static const struct syscall_row rows[] = {
    /* Terminals */
    GETS_UNHOOKED(TCGETS, struct termios),
    GETS(TCGETS2, struct termios2),
    GETS(TCGETA, struct termio),
    GETS_UNHOOKED(TIOCGWINSZ, struct winsize),
    GETS(TIOCGPGRP, int),
    GETS(TIOCGSID, int),
    GETS(TIOCGETD, int),
    GETS(TIOCOUTQ, int),
    GETS(TIOCGPTN, unsigned),
    GETS(TIOCGDEV, unsigned),
    GETS(TIOCGPKT, int),
    GETS(TIOCGPTLCK, int),
    GETS(TIOCGEXCL, int),
    GETS(TIOCGSOFTCAR, int),
    GETS(TIOCGLCKTRMIOS, struct termios),
    TAKES_POINTER(TCSETS),
    TAKES_POINTER(TCSETS2),
    TAKES_POINTER(TCSETA),
    /* These wait for output to drain, or for a writer to let go of the terminal. */
    TAKES_POINTER(TCSETSW, BLOCKS),
    TAKES_POINTER(TCSETSF, BLOCKS),
    TAKES_POINTER(TCSETSW2, BLOCKS),
    TAKES_POINTER(TCSETSF2, BLOCKS),
    TAKES_POINTER(TCSETAW, BLOCKS),
    TAKES_POINTER(TCSETAF, BLOCKS),
    TAKES_POINTER(TIOCSETD, BLOCKS),
    TAKES_NUMBER(TCSBRK, BLOCKS),
    TAKES_NUMBER(TCSBRKP, BLOCKS),
    TAKES_NUMBER(TCXONC, BLOCKS),
    ACTION(TIOCSBRK, BLOCKS),
    ACTION(TIOCCBRK),
    TAKES_NUMBER(TCFLSH),
    TAKES_NUMBER(TIOCSCTTY),
    TAKES_NUMBER(TIOCSIG),
    TAKES_NUMBER(TIOCGPTPEER),
    TAKES_POINTER(TIOCSWINSZ),
    TAKES_POINTER(TIOCSPGRP),
    TAKES_POINTER(TIOCSTI),
    TAKES_POINTER(TIOCPKT),
    TAKES_POINTER(TIOCSPTLCK),
    TAKES_POINTER(TIOCSSOFTCAR),
    TAKES_POINTER(TIOCSLCKTRMIOS),
    ACTION(TIOCEXCL),
    ACTION(TIOCNXCL),
    ACTION(TIOCNOTTY),
    ACTION(TIOCCONS),
    ACTION(TIOCVHANGUP),

    /* Any descriptor */
    GETS_UNHOOKED(FIONREAD, int),
    GETS(FIOQSIZE, int64_t),
    TAKES_POINTER(FIONBIO, UNHOOKED),
    TAKES_POINTER(FIOASYNC),
    ACTION(FIOCLEX, UNHOOKED),
    ACTION(FIONCLEX, UNHOOKED),

    /* Serial lines and consoles */
    GETS(TIOCMGET, int),
    GETS(TIOCSERGETLSR, unsigned),
    GETS(TIOCGSERIAL, struct serial_struct),
    GETS(TIOCGICOUNT, struct serial_icounter_struct),
    GETS(TIOCGRS485, struct serial_rs485),
    UPDATES(TIOCSRS485, struct serial_rs485),
    TAKES_POINTER(TIOCMSET),
    TAKES_POINTER(TIOCMBIS),
    TAKES_POINTER(TIOCMBIC),
    TAKES_POINTER(TIOCSSERIAL),
    TAKES_NUMBER(TIOCMIWAIT, BLOCKS),
    GETS(KDGKBTYPE, char),
    GETS(KDGKBMODE, int),
    GETS(KDGETMODE, int),
    GETS(VT_GETMODE, struct vt_mode),
    UPDATES(VT_GETSTATE, struct vt_stat),

    /* Sockets and network interfaces */
    GETS(FIOGETOWN, int),
    GETS(SIOCGPGRP, int),
    GETS(SIOCATMARK, int),
    GETS(SIOCOUTQNSD, int),
    GETS(SIOCGSTAMP_OLD, int64_t[2]),
    GETS(SIOCGSTAMPNS_OLD, int64_t[2]),
    GETS(SIOCGSTAMP_NEW, int64_t[2]),
    GETS(SIOCGSTAMPNS_NEW, int64_t[2]),
    TAKES_POINTER(FIOSETOWN),
    TAKES_POINTER(SIOCSPGRP),
    ACTION(SIOCGSKNS),
    TAKES_POINTER(
        SIOCGIFCONF,
        WRITES(IN_OUT(2, int),
               OUTPUT(SHAPE_INDIRECT, 2, UPDATED, .size = sizeof(struct ifconf), .unit = 1,
                      FIELD(struct ifconf, ifc_len), .pointer = offsetof(struct ifconf, ifc_buf)))),
    TAKES_POINTER(
        SIOCETHTOOL, .flags = SYSCALL_GUESSED,
        WRITES(IN_OUT(2, struct ifreq),
               OUTPUT(SHAPE_INDIRECT, 2, UPDATED, .size = sizeof(struct ifreq),
                      .unit = ETHTOOL_WINDOW, .pointer = offsetof(struct ifreq, ifr_data)))),
    UPDATES(SIOCGIFNAME, struct ifreq),
    UPDATES(SIOCGIFINDEX, struct ifreq),
    UPDATES(SIOCGIFFLAGS, struct ifreq),
    UPDATES(SIOCGIFADDR, struct ifreq),
    UPDATES(SIOCGIFDSTADDR, struct ifreq),
    UPDATES(SIOCGIFBRDADDR, struct ifreq),
    UPDATES(SIOCGIFNETMASK, struct ifreq),
    UPDATES(SIOCGIFMETRIC, struct ifreq),
    UPDATES(SIOCGIFMTU, struct ifreq),
    UPDATES(SIOCGIFHWADDR, struct ifreq),
    UPDATES(SIOCGIFTXQLEN, struct ifreq),
    UPDATES(SIOCGIFMAP, struct ifreq),
    UPDATES(SIOCGMIIPHY, struct ifreq),
    UPDATES(SIOCGMIIREG, struct ifreq),
    UPDATES(SIOCSIFNAME, struct ifreq),
    UPDATES(SIOCGARP, struct arpreq),
    TAKES_POINTER(SIOCSIFFLAGS),
    TAKES_POINTER(SIOCSIFADDR),
    TAKES_POINTER(SIOCSIFDSTADDR),
    TAKES_POINTER(SIOCSIFBRDADDR),
    TAKES_POINTER(SIOCSIFNETMASK),
    TAKES_POINTER(SIOCSIFMTU),
    TAKES_POINTER(SIOCSIFHWADDR),
    TAKES_POINTER(SIOCSIFTXQLEN),
    TAKES_POINTER(SIOCADDMULTI),
    TAKES_POINTER(SIOCDELMULTI),
    TAKES_POINTER(SIOCADDRT),
    TAKES_POINTER(SIOCDELRT),
    TAKES_POINTER(SIOCSARP),
    TAKES_POINTER(SIOCDARP),
    TAKES_POINTER(SIOCBRADDBR),
    TAKES_POINTER(SIOCBRDELBR),
    TAKES_POINTER(SIOCBRADDIF),
    TAKES_POINTER(SIOCBRDELIF),
    UPDATES(TUNSETIFF, struct ifreq),
    UPDATES(TUNGETIFF, struct ifreq),
    GETS(TUNGETFEATURES, unsigned),
    TAKES_NUMBER(TUNSETPERSIST),

    /* Files. The first two write an int, though their size bits say long. */
    GETS(FS_IOC_GETFLAGS, int),
    GETS(FS_IOC_GETVERSION, int),
    GETS(FS_IOC_FSGETXATTR, struct fsxattr),
    GETS(FIGETBSZ, int),
    UPDATES(FS_IOC_GETFSLABEL, char[FSLABEL_MAX]),
    UPDATES(FIBMAP, int),
    UPDATES(FITRIM, struct fstrim_range),
    LISTS(FS_IOC_FIEMAP, struct fiemap, fm_extent_count, struct fiemap_extent),
    LISTS(FIDEDUPERANGE, struct file_dedupe_range, dest_count, struct file_dedupe_range_info),
    TAKES_POINTER(FS_IOC_SETFLAGS),
    TAKES_POINTER(FS_IOC_SETVERSION),
    TAKES_POINTER(FS_IOC_FSSETXATTR),
    TAKES_POINTER(FS_IOC_SETFSLABEL),
    TAKES_NUMBER(FICLONE),
    TAKES_POINTER(FICLONERANGE),
    ACTION(FIFREEZE),
    ACTION(FITHAW),
    NEW_UPDATES(FS_IOC_GETFSUUID, _IOR(0x15, 0, char[17])),
    NEW_UPDATES(FS_IOC_GETFSSYSFSPATH, _IOR(0x15, 1, char[129])),
    NEW_UPDATES(FS_IOC_GETLBMD_CAP, _IOWR(0x15, 2, char[16])),

    /* Block devices */
    GETS(BLKGETSIZE, uint64_t),
    GETS(BLKGETSIZE64, uint64_t),
    GETS(BLKGETDISKSEQ, uint64_t),
    GETS(BLKRAGET, int64_t),
    GETS(BLKFRAGET, int64_t),
    GETS(BLKROGET, int),
    GETS(BLKSSZGET, int),
    GETS(BLKBSZGET, int),
    GETS(BLKPBSZGET, unsigned),
    GETS(BLKIOMIN, unsigned),
    GETS(BLKIOOPT, unsigned),
    GETS(BLKALIGNOFF, int),
    GETS(BLKDISCARDZEROES, unsigned),
    GETS(BLKSECTGET, uint16_t),
    GETS(BLKROTATIONAL, uint16_t),
    GETS(HDIO_GETGEO, struct hd_geometry),
    TAKES_POINTER(BLKROSET),
    TAKES_POINTER(BLKBSZSET),
    TAKES_POINTER(BLKDISCARD),
    TAKES_POINTER(BLKSECDISCARD),
    TAKES_POINTER(BLKZEROOUT),
    TAKES_NUMBER(BLKRASET),
    ACTION(BLKFLSBUF),
    ACTION(BLKRRPART),
    GETS(LOOP_GET_STATUS64, struct loop_info64),
    TAKES_POINTER(LOOP_SET_STATUS64),
    TAKES_POINTER(LOOP_CONFIGURE),
    TAKES_NUMBER(LOOP_SET_FD),
    ACTION(LOOP_CLR_FD),
    ACTION(LOOP_CTL_GET_FREE),

    /* The kernel's own descriptors */
    GETS(RNDGETENTCNT, int),
    GETS(NS_GET_OWNER_UID, uint32_t),
    ACTION(NS_GET_USERNS),
    ACTION(NS_GET_PARENT),
    ACTION(NS_GET_NSTYPE),
    NEW_UPDATES(NS_GET_MNTNS_ID, _IOR(NSIO, 5, uint64_t)),
    NEW_OP(NS_GET_PID_FROM_PIDNS, _IOR(NSIO, 6, int), {INT}),
    NEW_OP(NS_GET_TGID_FROM_PIDNS, _IOR(NSIO, 7, int), {INT}),
    NEW_OP(NS_GET_PID_IN_PIDNS, _IOR(NSIO, 8, int), {INT}),
    NEW_OP(NS_GET_TGID_IN_PIDNS, _IOR(NSIO, 9, int), {INT}),
    NEW_UPDATES(NS_MNT_GET_INFO, _IOR(NSIO, 10, uint64_t[2])),
    NEW_UPDATES(NS_MNT_GET_NEXT, _IOR(NSIO, 11, uint64_t[2])),
    NEW_UPDATES(NS_MNT_GET_PREV, _IOR(NSIO, 12, uint64_t[2])),
    NEW_UPDATES(NS_GET_ID, _IOR(NSIO, 13, uint64_t)),
    PIDFD_NAMESPACE(CGROUP, 1),
    PIDFD_NAMESPACE(IPC, 2),
    PIDFD_NAMESPACE(MNT, 3),
    PIDFD_NAMESPACE(NET, 4),
    PIDFD_NAMESPACE(PID, 5),
    PIDFD_NAMESPACE(PID_FOR_CHILDREN, 6),
    PIDFD_NAMESPACE(TIME, 7),
    PIDFD_NAMESPACE(TIME_FOR_CHILDREN, 8),
    PIDFD_NAMESPACE(USER, 9),
    PIDFD_NAMESPACE(UTS, 10),
    /* Its code holds the size of a structure that has grown. */
    PIDFD_INFO(64),
    PIDFD_INFO(72),
    PIDFD_INFO(80),
    PIDFD_INFO(88),
    NEW_OP(EPIOCSPARAMS, _IOW(0x8a, 1, uint64_t), {POINTER}),
    NEW_UPDATES(EPIOCGPARAMS, _IOR(0x8a, 2, uint64_t)),
    NEW_OP(TFD_IOC_SET_TICKS, _IOW('T', 0, uint64_t), {POINTER}),
    NEW_OP(INOTIFY_IOC_SETNEXTWD, _IOW('I', 0, int), {INT}),
    TAKES_NUMBER(PERF_EVENT_IOC_ENABLE),
    TAKES_NUMBER(PERF_EVENT_IOC_DISABLE),
    TAKES_NUMBER(PERF_EVENT_IOC_RESET),
    TAKES_NUMBER(PERF_EVENT_IOC_REFRESH),
    TAKES_NUMBER(PERF_EVENT_IOC_SET_OUTPUT),
    TAKES_NUMBER(PERF_EVENT_IOC_PAUSE_OUTPUT),
    TAKES_NUMBER(PERF_EVENT_IOC_SET_BPF),
    TAKES_POINTER(PERF_EVENT_IOC_PERIOD),
    TAKES_POINTER(PERF_EVENT_IOC_SET_FILTER),
    TAKES_POINTER(PERF_EVENT_IOC_MODIFY_ATTRIBUTES, WRITES(OBJECT(2, uint32_t[2], UPDATED_ALWAYS))),
    GETS(PERF_EVENT_IOC_ID, uint64_t),
    LISTS(PERF_EVENT_IOC_QUERY_BPF, struct perf_event_query_bpf, ids_len, uint32_t),
    NEW_OP(SECCOMP_IOCTL_NOTIF_SET_FLAGS, SECCOMP_IOW(4, uint64_t), {HEX}),
    TAKES_POINTER(SECCOMP_IOCTL_NOTIF_RECV, BLOCKS, WRITES(IN_OUT(2, struct seccomp_notif))),
    TAKES_POINTER(SECCOMP_IOCTL_NOTIF_ADDFD, BLOCKS),
    TAKES_POINTER(SECCOMP_IOCTL_NOTIF_SEND),
    TAKES_POINTER(SECCOMP_IOCTL_NOTIF_ID_VALID),
    NEW_OP(USERFAULTFD_IOC_NEW, _IO(0xaa, 0), {FD_FLAGS},
           REFUSED(ENOTTY, "a thread would sleep inside an instruction")),
    NEW_OP(PAGEMAP_SCAN, _IOWR('f', 16, uint64_t[12]), {POINTER},
           REFUSED_QUIETLY(ENOTTY, "programs fall back to reading the pagemap file")),
    NEW_OP(PROCMAP_QUERY, _IOWR('f', 17, uint64_t[13]), {POINTER},
           REFUSED_QUIETLY(ENOTTY, "programs fall back to reading the maps file")),
};

/* Its argument may be no pointer at all, so it stays where it is. */
static const struct syscall_row unknown_request = {
    .arguments = {HEX},
    .flags = SYSCALL_BLOCKS | SYSCALL_GUESSED,
    WRITES(OUTPUT(SHAPE_REQUEST, 2, UPDATED_ALWAYS | OUTPUT_IN_PLACE, .count = 1)),
};

const struct syscall_operations syscall_ioctl_operations = {
    .known = ROWS(rows), .argument = 1, .otherwise = &unknown_request};
