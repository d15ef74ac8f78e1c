#include "measure/doctor/doctor.h"

#include <errno.h>
#include <stdarg.h>

#include "base/alloc.h"
#include "base/error.h"
#include "counter/pmu.h"
#include "engine/setup.h"

void doctor_report(struct examination *examination, const char *name, enum check_status status,
                   const char *fix, const char *detail_format, ...) {
    va_list arguments;
    va_start(arguments, detail_format);
    char *detail = alloc_vprintf(detail_format, arguments);
    va_end(arguments);
    vec_push(&examination->checks, (struct check){name, status, detail, fix});
}

int doctor_examine(const char *counter, struct examination *examination) {
    struct engine_setup automatic, asked;
    TRY(setup_for_recording(&automatic, NULL, NULL));
    int status = setup_for_recording(&asked, counter, NULL);
    if (status == -EINVAL)
        return status;
    struct pmu pmus[PMU_LIMIT];
    *examination = (struct examination){.has_pmu = pmu_list(pmus) > 0,
                                        .automatic = counter_names[automatic.counter],
                                        .judged = counter_names[asked.counter]};
    doctor_check_host(examination);
    doctor_check_pmu(examination);
    examination->is_sound = status == 0 && examination->can_trace &&
                            (asked.counter != COUNTER_PMU || examination->pmu_is_sound);
    return 0;
}

void doctor_free(struct examination *examination) {
    vec_each (check, &examination->checks)
        free(check->detail);
    vec_free(&examination->checks);
    contention_free(&examination->contention);
}
