cmake_minimum_required(VERSION 3.25)
project(reprise VERSION 0.1.0 LANGUAGES C ASM)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()
option(BUILD_TESTING "Build the tests" ON)
option(REPRISE_WERROR "Treat compiler warnings as errors" OFF)
option(REPRISE_FUZZ "Link the fuzzers; scripts/fuzz sets this, with the compiler and its flags" OFF)
set(REPRISE_SANITIZE OFF CACHE STRING "ON for ASan, LeakSanitizer and UBSan; thread for TSan")

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_definitions(_GNU_SOURCE)

set(WARNINGS -Wall -Wextra $<$<BOOL:${REPRISE_WERROR}>:-Werror>)
set(STRICT_WARNINGS ${WARNINGS} -Wshadow -Wformat=2 -Wundef -Wvla -Wstrict-prototypes
    -Wmissing-prototypes -Wwrite-strings)

# Archives in a fixed-address executable start in 1.7 ms, shared libraries in 3.8 ms (an empty
# program: 0.8 ms); half of that is relocating libpfm4's tables. libdw and libelf stay shared
# because of the LGPL, and Zydis because Debian has no archive of it.
foreach(name IN ITEMS pfm unwind-generic unwind jansson xxhash zstd)
  find_library(${name}_LIBRARY NAMES lib${name}.a ${name} REQUIRED)
  add_library(${name} UNKNOWN IMPORTED)
  set_target_properties(${name} PROPERTIES IMPORTED_LOCATION ${${name}_LIBRARY})
endforeach()
target_link_libraries(unwind-generic INTERFACE unwind lzma)

add_subdirectory(tracefmt)
if(REPRISE_SANITIZE)
  # This reaches all that links libtracefmt, and none of the programs that tests record. gcc's shared
  # UBSan ignores log_path beside ASan.
  set(kinds $<IF:$<STREQUAL:${REPRISE_SANITIZE},thread>,thread,address$<COMMA>undefined>)
  set(sanitizers -fsanitize=${kinds} -fno-sanitize-recover=all)
  target_compile_options(tracefmt PUBLIC ${sanitizers} -fno-omit-frame-pointer)
  target_link_options(tracefmt PUBLIC ${sanitizers} -static-libasan -static-libubsan -static-libtsan)
  target_sources(tracefmt INTERFACE ${PROJECT_SOURCE_DIR}/tests/sanitizer_options.c)
  target_compile_definitions(tracefmt INTERFACE SANITIZER_REPORTS="${PROJECT_BINARY_DIR}/reports")
endif()
add_subdirectory(src)
add_subdirectory(packaging)
if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
