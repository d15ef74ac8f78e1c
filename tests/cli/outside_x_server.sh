#!/bin/bash
# needs: xvfb libxext-dev
# A client sends frames through MIT-SHM to an X server outside the recording, which draws on them.
source "$TESTS/lib.sh"

cat >client.c <<'END'
#include <X11/Xlib.h>
#include <X11/Xutil.h>
#include <X11/extensions/XShm.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/shm.h>

#include "check.h"

enum { SIDE = 32, PIXELS = SIDE * SIDE, FRAMES = 3, INK = 0x123456 };

int main(void) {
    Display *display = XOpenDisplay(NULL);
    CHECK(display && XShmQueryExtension(display));
    XShmSegmentInfo segment = {.shmid = shmget(IPC_PRIVATE, PIXELS * sizeof(uint32_t), 0600)};
    uint32_t *pixels = shmat(segment.shmid, NULL, 0);
    segment.shmaddr = (char *)pixels;
    XImage *image = XShmCreateImage(display, DefaultVisual(display, 0), 24, ZPixmap, segment.shmaddr, &segment, SIDE, SIDE);
    CHECK(image && XShmAttach(display, &segment));
    XSync(display, False);
    CHECK(shmctl(segment.shmid, IPC_RMID, NULL) == 0);
    Pixmap canvas = XCreatePixmap(display, DefaultRootWindow(display), SIDE, SIDE, 24);
    GC pen = XCreateGC(display, canvas, GCForeground, &(XGCValues){.foreground = INK});
    for (int frame = 0; frame < FRAMES; frame++) {
        for (int i = 0; i < PIXELS; i++)
            pixels[i] = i + frame;
        XShmPutImage(display, canvas, pen, image, 0, 0, 0, 0, SIDE, SIDE, False);
        XFillRectangle(display, canvas, pen, 0, frame, SIDE, 1);
        CHECK(XShmGetImage(display, canvas, image, 0, 0, AllPlanes));
        uint32_t hash = 0;
        for (int i = 0; i < PIXELS; i++) {
            CHECK((int)(pixels[i] & 0xffffff) == (i / SIDE == frame ? INK : i + frame));
            hash = hash * 31 + pixels[i];
        }
        printf("frame %d: %x\n", frame, hash);
    }
}
END
gcc -O1 -D_GNU_SOURCE -I"$TESTS/programs" client.c -o client -lX11 -lXext

mkfifo display
Xvfb -displayfd 3 -nolisten tcp -screen 0 64x64x24 3>display 2>server.log &
server=$!
trap 'kill $server' EXIT
read -r number <display
DISPLAY=:$number expect_status 0 "$REPRISE" record -o trace ./client
expect_match '^frame 2: ' "$STDOUT"
expect_no_match warning "$STDERR"
expect_replay trace
