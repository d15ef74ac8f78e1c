#!/bin/sh
# Build eight C files with four make jobs and report the order in which they finished.
# counters: soft pmu
# needs: make gcc libc6-dev binutils
# slow: lanes snapshots
set -e
[ "${1-}" != prepare ] || exit 0
export LC_ALL=C
unset MAKEFLAGS MFLAGS
export TMPDIR="$PWD"
want=0 calls=0
: > units.h
for n in 1 2 3 4 5 6 7 8; do
    value=$(shuf -i 1-9999 -n 1)
    want=$((want + value)) calls="$calls + unit$n()"
    echo "int unit$n(void) { return $value; }" > "unit$n.c"
    echo "int unit$n(void);" >> units.h
done
printf '#include <stdio.h>\n#include "units.h"\nint main(void) { printf("%%d", %s); }\n' "$calls" > main.c
cat > Makefile <<'EOF'
.RECIPEPREFIX = >
UNITS := $(patsubst %.c,%.o,$(wildcard unit*.c))
all:
> @$(MAKE) --no-print-directory app
app: main.o libunits.a
> @gcc -o $@ $^
libunits.a: $(UNITS)
> @ar rcs $@ $^
%.o: %.c units.h
> @gcc -O1 -c $< && echo "$@ by $$$$ at $$(date +%N)"
EOF
make -j4
make -q app
[ "$(./app)" -eq "$want" ]
echo "sum $want"
