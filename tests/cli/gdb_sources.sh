#!/bin/bash
# needs: gdb
# gdb finds separate debug information as usual, and packed files when the originals are gone.
source "$TESTS/gdb_lib.sh"

mkdir project
cd project
cp "$TESTS/fixtures/fails_third.c" .
gcc -g fails_third.c -o program
objcopy --only-keep-debug program program.debug
objcopy --strip-debug --add-gnu-debuglink=program.debug program
trace=$SCRATCH/$'odd: "name"\n$(x)'
expect_status 139 "$REPRISE" record -o "$trace" ./program 3
cp -a "$trace" ../unpacked
expect_status 0 "$REPRISE" pack "$trace"

expect_debug --crash ../unpacked <<'END'
! newer
! remote target
return \*table;
END

rm program
touch -d '+1 minute' fails_third.c
expect_debug --crash ../unpacked <<'END'
warning: .*/project/fails_third.c is newer than the recording
look_up .* at fails_third.c
END

cd ..
rm -r project

expect_debug --crash "$trace" <<'END'
! newer
look_up .* at fails_third.c
return \*table;
END

# With its loader gone too, gdb fetches every library, and still has the system's pretty-printers.
cp /lib64/ld-linux-x86-64.so.2 loader
gcc -g "$TESTS/fixtures/fails_third.c" -o program -Wl,--dynamic-linker="$PWD/loader" \
    -Wl,--no-as-needed -l:libstdc++.so.6
expect_status 139 "$REPRISE" record ./program 3
rm loader program
expect_debug <<'END'
> set breakpoint pending on
> break fwrite
> continue
Breakpoint 1, .*fwrite
! Exception
> info sharedlibrary
Yes .*target:.*/loader$
> info pretty-printer
libstdc\+\+-v6
END
