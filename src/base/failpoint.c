#include "base/failpoint.h"

bool failpoint(const char *name) {
    (void)name;
    return false;
}
