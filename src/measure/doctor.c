#include "measure/doctor.h"

#include <stdarg.h>

#include "base/alloc.h"
#include "counter/pmu.h"

void doctor_report(struct examination *examination, const char *name, enum check_status status,
                   const char *fix, const char *detail_format, ...) {
    char *detail;
    va_list arguments;
    va_start(arguments, detail_format);
    int length = vasprintf(&detail, detail_format, arguments);
    va_end(arguments);
    vec_push(&examination->checks,
             (struct check){name, status, alloc_checked(length < 0 ? NULL : detail), fix});
}

void doctor_examine(struct examination *examination) {
    struct pmu pmus[PMU_LIMIT];
    *examination = (struct examination){.has_pmu = pmu_list(pmus) > 0, .counter = "soft"};
    doctor_check_host(examination);
    doctor_check_pmu(examination);
}

void doctor_free(struct examination *examination) {
    vec_each (check, &examination->checks)
        free(check->detail);
    vec_free(&examination->checks);
    contention_free(&examination->contention);
}
