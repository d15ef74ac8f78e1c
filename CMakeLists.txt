cmake_minimum_required(VERSION 3.25)
project(reprise VERSION 0.1.0 LANGUAGES C ASM)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()
option(BUILD_TESTING "Build the tests" ON)
option(REPRISE_WERROR "Treat compiler warnings as errors" OFF)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_definitions(_GNU_SOURCE)

set(WARNINGS -Wall -Wextra $<$<BOOL:${REPRISE_WERROR}>:-Werror>)
set(STRICT_WARNINGS ${WARNINGS} -Wshadow -Wformat=2 -Wundef -Wvla -Wstrict-prototypes
    -Wmissing-prototypes -Wwrite-strings)

add_subdirectory(tracefmt)
add_subdirectory(src)
if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
