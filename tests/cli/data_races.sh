#!/bin/bash
# races finds the races of a sample of the suite, and nothing in the twins. scripts/suites runs all.
# needs: g++
# timeout: 600
source "$TESTS/lib.sh"

"$TESTS/data_races/run.sh" g++:0:atomic_flag,local_static,two_futures g++:2:late_reference \
    gcc:2:library_locks,read_lock,builtin_flag,through_pipe,overlapping_copy,reused_memory \
    gcc:1:many_flags,ring,processes,early_spin_lock gcc:3:hoisted_load \
    gcc:0:renamed_builtin,nested_macro,macro_argument,formatted,printing_children
