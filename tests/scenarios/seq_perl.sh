#!/bin/sh
# Perl with hash randomisation, a loaded module, a child and an alarm that cuts a sleep short.
# needs: perl
set -e
export LC_ALL=C
perl -MTime::HiRes=time,ualarm -e '
    my %letters = map { $_ => rand } "a" .. "t";
    print join(" ", keys %letters), " at ", time, " ", `date +%N`;
    fork or print("child $$\n"), exit 3;
    wait;
    $? >> 8 == 3 or die "child status $?";
    $SIG{ALRM} = sub { $rang = 1 };
    ualarm 20000, 20000;
    sleep 60 until $rang;
    ualarm 0;'
