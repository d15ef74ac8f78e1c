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
#define UPDATES(code, type) REQUEST(#code, code, POINTER, WRITES(IN_OUT(2, type)))
#define LISTS(code, header, length, item)                                                          \
    REQUEST(#code, code, POINTER,                                                                  \
            WRITES(OUTPUT(SHAPE_HEADED, 2, UPDATED_ALWAYS, .size = sizeof(header),                 \
                          .unit = sizeof(item), FIELD(header, length))))

/* Each ethtool command sizes its data in its own way. */
enum { ETHTOOL_WINDOW = 64 << 10 };

static const struct syscall_row rows[] = {
    /* Terminals */
    GETS(TCGETS, struct termios),
    GETS(TCGETS2, struct termios2),
    GETS(TCGETA, struct termio),
    GETS(TIOCGWINSZ, struct winsize),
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
    GETS(FIONREAD, int),
    GETS(FIOQSIZE, int64_t),
    TAKES_POINTER(FIONBIO),
    TAKES_POINTER(FIOASYNC),
    ACTION(FIOCLEX),
    ACTION(FIONCLEX),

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
