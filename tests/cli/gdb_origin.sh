#!/bin/bash
# `origin` follows values in C, optimised and not, to each kind of beginning.
source "$TESTS/gdb_lib.sh"

echo 'The quick brown fox jumps over the lazy dog, and then it does so once more.' >input

# Usage: record_built TRACE PASSES FLAG...
record_built() {
    gcc -g -fno-builtin -pthread -D_GNU_SOURCE -I "$TESTS/programs" "${@:3}" \
        "$TESTS/fixtures/origins.c" -o "$1.exe" -lm
    expect_status 0 "$REPRISE" record -o "$1" "./$1.exe" "$2"
}

input_chain='> origin *(short *) &text[20]
^  [0-9]+\+[0-9]+\+[0-9]+@[0-9]+ +from_input at origins.c:[0-9]+, in .*// memcpy$
// memmove$
// strcpy$
\+end@[0-9]+ +from_input at origins.c:[0-9]+, in readv.*// read$
^It was read from descriptor [0-9]+ \(input\), as bytes 29 to 30 of what came in event [0-9]+: readv'

for level in 0 2; do
    # Steps through three million passes would take minutes.
    record_built "O$level" 3000000 "-O$level"
    expect_debug "O$level" <<END
> handle SIGUSR1 nostop noprint
> break look
> continue
> origin seen
^seen = 42$
keep at origins.c:[0-9]+:  seen = value;
// pass on$
choose at
// multiply$
^It was computed by 'imul .*', from .* = 6 and .* = 7\.$
^To go to the last: 'run [0-9+@]+', or from a shell: reprise debug -g [0-9+@]+ .*O$level$
^To go on from there: +origin .e..$
! getpid
> continue
$input_chain
> continue
> origin text[0]
realloc by remapping$
realloc by copying$
// small$
^It is a constant, from 'mov
> origin text[1]
^Nothing has written it. It is still zero from event [0-9]+: mremap
> continue
> origin seen
// parent$
process [0-9]+:.*// child$
produce at .*process [0-9]+:.*// produce$
^It is a constant
> continue
> origin text[0]
// map$
^It comes from the mapped file .*/input, at offset 10\.$
> origin text[1]
^It was on the stack at the program's start
> origin text[2]
// table$
^It is a constant in .*/O$level.exe, at offset
^It was looked up with .* = 7
> origin seen
bytes 0 to 3 of it:.*// result$
^It is the result of event [0-9]+: getppid\(\) = [0-9]+$
> origin preset
^It is an initial value in .*\(preset\)\.$
> origin never_written
^Nothing has written it. It is as at the program's start, in never_written\.$
> continue
> origin text[0]
// other view$
> continue
> origin real
^It was computed by 'mulsd .*', from .xmm..v2_double\[0\] = [67] and .xmm..v2_double\[0\] = [67]\.$
> origin extended
// extended$
// third$
^It was computed by 'fdiv
> continue
> origin seen
// after the loops$
// held$
^It was computed by .* = 6000
! rest|raise|on_signal
> origin text[0]
// handler$
^The kernel gave it to the handler of event [0-9]+: SIGUSR1
> continue
> origin real
// quarter$
^It was computed by
> continue
> origin seen
// label$
^It was computed by
> delete
> catch syscall write
> continue
> origin ((void *) \$rsi)[8]
= 110 'n'$
main at origins.c:[0-9]+, in printf:.*// first printf$
> origin ((char *) \$rsi)[18]
= 52 '4'$
main at origins.c:[0-9]+, in printf:.*// second printf$
! first printf
> origin \$eax
! result of
END
done

# Variables in registers, of the innermost frame and of its callers. Nothing has moved afterwards.
record_built short 100 -O2
expect_debug short <<'END'
> handle SIGUSR1 nostop noprint
> break multiply
> continue
> when
> origin b
^b = 7$
^It is an initial value in .*\(seven\)\.$
> origin $dil
\(six\)\.$
> when
> origin
^Usage: origin EXPRESSION$
> origin a + b
^reprise: that value is neither in memory nor in a register
> origin multiply(2, 3)
^reprise: that value is neither
> set $mine = 5
> origin $mine
is gdb's own
> print $mine + a
= 11$
> origin *(int *) 8
Cannot access memory at address 0x8
> set var a = 1
a recording cannot be changed
> break on_signal
> continue
> frame function held
> origin kept
^kept = 6007$
// held$
> break swapped
> continue
> break look
> continue
> origin seen
// swap$
^  \.\.\. [0-9]+ more on those lines$
^The chain is long, and goes on from there\.$
^To go on from there: +origin .
> when
> python signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT]); os.kill(os.getpid(), signal.SIGINT)
> origin seen
^The chain is unfinished: interrupted\.$
> when
> continue
^answer 42$
No more reverse-execution history
END
expect_equal '2 2' "$(grep '^Place' "$STDOUT" | uniq -c | awk '{print $1}' | xargs)"

# What it says to do next leads to that instruction, and on from there.
expect_debug short <<<$'> break look\n> continue\n> origin seen'
place=$(sed -n "s/^To go to the last: 'run \([^']*\)'.*/\1/p" "$STDOUT")
expect_debug -g "$place" short <<END
> x/i \$pc
multiply.*imul
> $(sed -n 's/^To go on from there: *//p' "$STDOUT")
^It is an initial value in .*\((six|seven)\)\.$
END

# glibc's other ways to copy: SSE2, SSSE3, and rep movsb.
no_avx=glibc.cpu.hwcaps=-AVX512F,-AVX512VL,-AVX2,-AVX,-AVX_Fast_Unaligned_Load
for tunables in "$no_avx,-SSSE3,-ERMS" "$no_avx,-Fast_Unaligned_Copy" glibc.cpu.hwcaps=Prefer_ERMS; do
    rm -rf tuned
    GLIBC_TUNABLES=$tunables expect_status 0 "$REPRISE" record -o tuned ./short.exe
    expect_debug tuned <<END
> break look
> ignore 1 1
> continue
$input_chain
> continue
> origin text[0]
// small$
END
done

# A trace that begins later has no more of the chain.
event=$("$REPRISE" dump short | awk '/ readv\(/ {print $1}')
expect_status 0 "$REPRISE" extract --from "$((event + 1))" -o part short
expect_debug -e part <<'END'
> origin text[20]
^It was there already where this trace begins\.$
END
