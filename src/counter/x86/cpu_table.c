#include "counter/x86/cpu.h"

#include "base/alloc.h"

#define INTEL(...)                                                                                 \
    CPU_INTEL, 6, {                                                                                \
        __VA_ARGS__                                                                                \
    }
#define AMD(family)                                                                                \
    CPU_AMD, family, {                                                                             \
        0                                                                                          \
    }
#define BRANCHES(pmu, umask) pmu "::BR_INST_RETIRED:" umask
#define ZEN_BRANCHES(pmu) pmu "::RETIRED_CONDITIONAL_BRANCH_INSTRUCTIONS"

/* For CPUs whose skid nobody has published. Too large a value only costs time. */
enum { UNMEASURED_SKID = 1000 };

/* The codes are those of Intel's perfmon files and Linux's tools/perf/pmu-events; the skids are
 * those that the rr project has measured. From Ice Lake on, 0x01c4 counts taken branches only. */
/* clang-format off */
const struct microarchitecture microarchitectures[] = {
    {"Nehalem",         INTEL(0x1a, 0x1e, 0x1f, 0x2e), CORE_ANY, BRANCHES("nhm", "CONDITIONAL"), 0x01c4, 100},
    {"Westmere",        INTEL(0x25, 0x2c, 0x2f),       CORE_ANY, BRANCHES("wsm", "CONDITIONAL"), 0x01c4, 100},
    {"Sandy Bridge",    INTEL(0x2a, 0x2d),             CORE_ANY, BRANCHES("snb", "CONDITIONAL"), 0x01c4, 100},
    {"Ivy Bridge",      INTEL(0x3a, 0x3e),             CORE_ANY, BRANCHES("ivb", "COND"),        0x01c4, 100},
    {"Haswell",         INTEL(0x3c, 0x3f, 0x45, 0x46), CORE_ANY, BRANCHES("hsw", "COND"),        0x01c4, 100},
    {"Broadwell",       INTEL(0x3d, 0x47, 0x4f, 0x56), CORE_ANY, BRANCHES("bdw", "COND"),        0x01c4, 100},
    {"Skylake to Comet Lake", INTEL(0x4e, 0x5e, 0x8e, 0x9e, 0xa5, 0xa6),
                                                       CORE_ANY, BRANCHES("skl", "COND"),        0x01c4, 100},
    {"Skylake-SP or Cascade Lake", INTEL(0x55),        CORE_ANY, BRANCHES("skx", "COND"),        0x01c4, 100},
    {"Ice, Tiger or Rocket Lake", INTEL(0x7d, 0x7e, 0x8c, 0x8d, 0xa7),
                                                       CORE_ANY, BRANCHES("icl", "COND"),        0x11c4, 100},
    {"Ice Lake-SP",     INTEL(0x6a, 0x6c),             CORE_ANY, BRANCHES("icx", "COND"),        0x11c4, 100},
    {"Sapphire Rapids", INTEL(0x8f),                   CORE_ANY, BRANCHES("spr", "COND"),        0x11c4, 125},
    {"Emerald Rapids",  INTEL(0xcf),                   CORE_ANY, NULL, 0x11c4, 125},
    {"Granite Rapids",  INTEL(0xad, 0xae),             CORE_ANY, NULL, 0x11c4, 125},

    {"Golden Cove",     INTEL(0x97, 0x9a, 0xb7, 0xba, 0xbf), CORE_PERFORMANCE, NULL, 0x11c4, 125},
    {"Gracemont",       INTEL(0x97, 0x9a, 0xb7, 0xba, 0xbf), CORE_EFFICIENCY,  NULL, 0x7ec4, 100},
    {"Redwood Cove",    INTEL(0xaa, 0xac, 0xb5),       CORE_PERFORMANCE, NULL, 0x11c4, 125},
    {"Crestmont",       INTEL(0xaa, 0xac, 0xb5),       CORE_EFFICIENCY,  NULL, 0x7ec4, 100},
    {"Lion Cove",       INTEL(0xbd, 0xc5, 0xc6),       CORE_PERFORMANCE, NULL, 0x100000011c4, 125},
    {"Skymont",         INTEL(0xbd, 0xc5, 0xc6),       CORE_EFFICIENCY,  NULL, 0x7ec4, 100},
    {"Panther Lake",    INTEL(0xcc, 0xd5, 0xe5),       CORE_ANY, NULL, 0x07c4, UNMEASURED_SKID},
    {"Nova Lake",       CPU_INTEL, 18, {0x01, 0x03},   CORE_PERFORMANCE, NULL, 0x07c4, UNMEASURED_SKID},

    {"Silvermont",      INTEL(0x37, 0x4a, 0x4c, 0x4d, 0x5a), CORE_ANY, BRANCHES("slm", "JCC"),   0x7ec4, 100},
    {"Goldmont",        INTEL(0x5c, 0x5f),             CORE_ANY, BRANCHES("glm", "JCC"),         0x7ec4, 100},
    {"Knights Landing", INTEL(0x57),                   CORE_ANY, BRANCHES("knl", "JCC"),         0x7ec4, 100},
    {"Knights Mill",    INTEL(0x85),                   CORE_ANY, BRANCHES("knm", "JCC"),         0x7ec4, 100},
    {"Tremont",         INTEL(0x86, 0x96, 0x9c),       CORE_ANY, BRANCHES("tmt", "0x7e"),        0x7ec4, 100},
    {"Gracemont",       INTEL(0xbe),                   CORE_ANY, NULL, 0x7ec4, 100},
    {"Crestmont",       INTEL(0xaf, 0xb6),             CORE_ANY, NULL, 0x7ec4, 100},
    {"Clearwater Forest", INTEL(0xdd),                 CORE_ANY, NULL, 0x07c4, UNMEASURED_SKID},

    {"Zen or Zen 2",    AMD(0x17), CORE_ANY, ZEN_BRANCHES("amd64_fam17h_zen2"), 0xd1, 10000},
    {"Zen 3 or Zen 4",  AMD(0x19), CORE_ANY, ZEN_BRANCHES("amd64_fam19h_zen3"), 0xd1, 10000},
    {"Zen 5",           AMD(0x1a), CORE_ANY, NULL,                              0xd1, 10000},
};
/* clang-format on */

const size_t microarchitecture_count = ARRAY_LENGTH(microarchitectures);
