#!/bin/bash
# What is no trace, or is one for another reprise or another CPU, is refused with the reason.
source "$TESTS/lib.sh"

expect_error 'no latest trace' "$REPRISE" replay
for counter in soft none; do
    expect_status 0 "$REPRISE" record --counter $counter -o $counter "$PROGRAMS/known_count"
done

mkdir other
touch other/file
"$PROGRAMS/alter_trace" soft newer version
for command in replay info ps dump verify; do
    expect_error 'other is not a trace' "$REPRISE" $command other
    expect_error "cannot find the trace 'absent'" "$REPRISE" $command absent
    expect_error 'version 2.*(newer|upgrade)|newer.*version 2' "$REPRISE" $command newer
done

if grep -qw avx /proc/cpuinfo; then
    "$PROGRAMS/alter_trace" soft layout xsave-layout
    expect_error 'describes no CPU that exists' "$REPRISE" replay layout
fi

# Only a counter that decodes can imitate another CPU's save areas, so replay picks one.
"$PROGRAMS/alter_trace" none none-saves cpu-saves
expect_error "saves its registers differently.*'--counter soft'" "$REPRISE" replay --counter none none-saves
expect_status 0 "$REPRISE" replay none-saves

# Another model will do if cpuid was intercepted.
"$PROGRAMS/alter_trace" soft soft-model cpu-model
expect_status 0 "$REPRISE" replay soft-model
"$PROGRAMS/alter_trace" none none-model cpu-model
if grep -qw cpuid_fault /proc/cpuinfo; then
    expect_status 0 "$REPRISE" replay none-model
else
    expect_error 'needs the same CPU model' "$REPRISE" replay none-model
fi

cp -r soft damaged
chmod -R u+w damaged
for file in damaged/file-*; do
    echo x | dd of="$file" bs=1 seek=100 conv=notrunc status=none
done
expect_error 'damaged' "$REPRISE" replay damaged
expect_status 1 "$REPRISE" verify damaged
