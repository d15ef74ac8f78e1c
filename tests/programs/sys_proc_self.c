// Checks that /proc/self describes this program: its maps, executable, command line and memory.
#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include "check.h"

static char executable[PATH_MAX];

static void expect_mapping(const void *address, const char *permissions, const char *name) {
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[PATH_MAX + 128], mode[5];
    unsigned long start, end;
    int name_at;
    CHECK(maps != NULL);
    do {
        CHECK(fgets(line, sizeof line, maps) != NULL);
        CHECK(sscanf(line, "%lx-%lx %4s %*s %*s %*s %n", &start, &end, mode, &name_at) == 3);
    } while ((unsigned long)address < start || (unsigned long)address >= end);
    line[strcspn(line, "\n")] = '\0';
    CHECK(strcmp(mode, permissions) == 0 && strcmp(line + name_at, name) == 0);
    printf("%lx-%lx %s\n", start, end, mode);
    fclose(maps);
}

int main(int argc, char **argv) {
    CHECK(readlink("/proc/self/exe", executable, sizeof executable - 1) > 0);
    char *writable_code =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(writable_code != MAP_FAILED);
    writable_code[0] = 0xc3; // ret
    ((void (*)(void))writable_code)();
    expect_mapping(main, "r-xp", executable);
    expect_mapping(&argc, "rw-p", "[stack]");
    expect_mapping(writable_code, "rwxp", "");

    // The file behind /proc/self/exe must hold the same code as memory does.
    extern const Elf64_Ehdr __ehdr_start;
    char bytes[PATH_MAX] = "";
    int fd = open("/proc/self/exe", O_RDONLY);
    CHECK(pread(fd, bytes, 256, (char *)main - (char *)&__ehdr_start) == 256);
    CHECK(memcmp(bytes, (const char *)main, 256) == 0);
    CHECK(getauxval(AT_PHDR) == (unsigned long)&__ehdr_start + __ehdr_start.e_phoff);

    CHECK(read(open("/proc/self/cmdline", O_RDONLY), bytes, sizeof bytes - 1) > 0);
    CHECK(strcmp(bytes, argv[0]) == 0);

    static volatile long word;
    long noise, pid;
    fd = open("/proc/self/mem", O_RDWR);
    CHECK(getentropy(&noise, 8) == 0 && pwrite(fd, &noise, 8, (off_t)&word) == 8 && word == noise);
    FILE *stat = fopen("/proc/self/stat", "r");
    CHECK(stat != NULL && fscanf(stat, "%ld", &pid) == 1 && pid == getpid());
    printf("pid %ld, word %lx\n", pid, word);
    return 0;
}
