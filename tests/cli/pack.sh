#!/bin/bash
# needs: gdb dwz zip unzip
# With the build tree gone, gdb finds in a packed trace the source lines and the types of a program,
# however its debug information was split up.
source "$TESTS/lib.sh"

# Ends in the build folder of a new tree.
make_tree() {
    cd "$SCRATCH/work"
    rm -rf ./*
    mkdir -p 'my tree'/{build,src,include}
    cd 'my tree/build'
    echo 'struct shape { long sides, corners, colour; };
        static inline int area(struct shape *shape) { return shape->sides - 4; } /* in a header */' \
        >../include/shape.h
    echo '#include "shape.h"
        __attribute__((force_align_arg_pointer))
        void _start(void) { struct shape square = {4}; /* in the source */
            __asm__("syscall" : : "a"(60), "D"(area(&square))); }' >../src/main.c
}

# Usage: compile [FLAG...]
compile() {
    gcc -g -I../include "$@" -c ../src/main.c -o main.o
    gcc -nostdlib -static "$@" main.o -o program
}

split_off() {
    objcopy --only-keep-debug program program.debug
    objcopy --strip-all --add-gnu-debuglink=program.debug program
}

record() {
    expect_status 0 "$REPRISE" record -o "$SCRATCH/work/trace" ./program
}

# Usage: expect_packed SOURCES DEBUG-FILES [PACK-ARGUMENT...]
expect_packed() {
    expect_status 0 "$REPRISE" pack "${@:3}"
    expect_match "^added $1 source files? and $2 debug file" "$STDOUT"
}

# The archive has no entries for folders, as after an upload.
expect_debuggable() {
    local built=$PWD trace=$SCRATCH/work/trace
    cd "$SCRATCH/work"
    cp "$built/program" kept
    zip -qrD trace.zip trace
    rm -rf trace 'my tree' elsewhere
    unzip -q trace.zip
    expect_status 0 "$REPRISE" verify trace
    expect_packed 0 0 trace
    expect_no_match 'no (source|debug) file' "$STDERR"
    mkdir -p "$built"
    mv kept "$built/program"
    expect_status 0 gdb -nx -batch -iex "set debug-file-directory $trace/debug" \
        -iex "set substitute-path / $trace/sources/" -iex "directory '$trace/sources$built'" \
        -ex 'list _start' -ex 'list area' -ex 'ptype struct shape' "$built/program"
    expect_match 'in the source' "$STDOUT"
    expect_match 'in a header' "$STDOUT"
    expect_match 'long corners;$' "$STDOUT"
}

for flags in -gdwarf-5 -gdwarf-4 prefix-map -gz; do
    make_tree
    [[ $flags != prefix-map ]] || flags=-ffile-prefix-map=$PWD=.
    compile "$flags" && record
    expect_packed 2 0
    expect_debuggable
done

for id in sha1 none; do
    make_tree
    compile -Wl,--build-id=$id && split_off && record
    # A file of the right name from another build is not taken.
    mkdir .debug && mv program.debug .debug/
    gcc -g -O2 -I../include -nostdlib -static -Wl,--build-id=$id ../src/main.c -o program.debug
    expect_packed 2 1 -v
    expect_match '^added +/.*/\.debug/program\.debug$' "$STDOUT"
    expect_debuggable
done

for version in 4 5; do
    make_tree
    compile -gsplit-dwarf -gdwarf-$version && record
    expect_packed 2 1
    expect_debuggable
done

make_tree
compile -gsplit-dwarf -gdwarf-4 && dwp -e program && rm main.dwo && record
expect_packed 2 1
expect_debuggable

make_tree
compile && cp program twin && dwz -m common.debug program twin && split_off && record
expect_packed 2 2
expect_debuggable

# A build from another machine, whose files are now somewhere else.
make_tree
compile && split_off && record
id=$(readelf -n program | sed -n 's/.*Build ID: //p')
mkdir -p "../../elsewhere/debug/.build-id/${id:0:2}"
mv program.debug "../../elsewhere/debug/.build-id/${id:0:2}/${id:2}.debug"
mv ../src ../include ../../elsewhere/
expect_packed 0 0
expect_match 'program: no debug file program.debug; .*--debug-dir' "$STDERR"
expect_packed 0 1 --debug-dir ../../elsewhere/debug
expect_match 'program: no source file .*\.[ch] and 1 more; .*--source-dir' "$STDERR"
touch ../../elsewhere/src/main.c
expect_packed 2 0 --source-dir ../../elsewhere
expect_match 'main.c; newer than the recording' "$STDERR"
expect_error 'needs a folder' "$REPRISE" pack --source-dir absent
expect_debuggable

# Packing again changes nothing, even after an edit, but mends what it can.
make_tree
compile && record
trace=$SCRATCH/work/trace
packed=$trace/sources$(realpath ../src/main.c)
expect_packed 2 0
rm "$packed"
expect_status 1 "$REPRISE" verify
expect_match 'src/main.c is damaged .*missing' "$STDERR"
expect_status 0 "$REPRISE" replay
expect_packed 1 0
find "$trace" -type f -printf '%p %i %T@\n' >before
echo >>../src/main.c
expect_packed 0 0
find "$trace" -type f -printf '%p %i %T@\n' | expect_same before -
rm "$packed"
expect_error 'src/main.c is damaged' "$REPRISE" pack
expect_status 0 "$REPRISE" pack --remove
expect_equal '' "$(find "$trace" -mindepth 1 -type d -o -name packed)"
expect_status 0 "$REPRISE" verify
expect_packed 2 0
expect_status 0 "$REPRISE" rm "$trace"
[[ ! -e $trace ]] || fail "rm left $(find "$trace")"

compile -g0 && record
expect_packed 0 0
expect_match 'build with -g' "$STDERR"
