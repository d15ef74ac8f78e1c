# Finds every test by its place in this folder. docs/testing.md describes the kinds.
set(programs_folder ${CMAKE_CURRENT_BINARY_DIR}/programs)

# The words of the file's first "// KEY:" or "# KEY:" line, else the remaining arguments.
function(read_setting source key result)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  file(STRINGS ${source} line REGEX "^(//|#) ${key}:" LIMIT_COUNT 1)
  set(words ${ARGN})
  if(line)
    string(REGEX REPLACE "^(//|#) ${key}:" "" line "${line}")
    separate_arguments(words UNIX_COMMAND "${line}")
  endif()
  set(${result} ${words} PARENT_SCOPE)
endfunction()

# The remaining arguments are the command.
function(add_isolated_test name source)
  read_setting(${source} timeout timeout 120)
  read_setting(${source} needs needs)
  list(JOIN needs " " needs)
  add_test(NAME ${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/isolate ${ARGN})
  set(environment REPRISE=$<TARGET_FILE:reprise> PROGRAMS=${programs_folder}
      TESTS=${CMAKE_CURRENT_SOURCE_DIR} NEEDS=${needs})
  set_tests_properties(${name} PROPERTIES TIMEOUT ${timeout} SKIP_RETURN_CODE 77
                       ENVIRONMENT "${environment}")
endfunction()

function(add_round_trips name source case)
  read_setting(${source} slow slow)
  read_setting(${source} counters counters soft none pmu)
  if(soft IN_LIST counters)
    list(APPEND counters snapshots lanes)
  endif()
  foreach(counter IN ITEMS native ${counters})
    add_isolated_test(${name}/${counter} ${source} ${CMAKE_CURRENT_SOURCE_DIR}/round-trip
                      ${counter} ${case})
    # The snapshots round trip moves between lanes too.
    if(counter IN_LIST slow OR (counter STREQUAL "lanes" AND NOT snapshots IN_LIST slow))
      set_tests_properties(${name}/${counter} PROPERTIES LABELS slow)
    endif()
  endforeach()
endfunction()

function(add_program name source)
  read_setting(${source} flags flags)
  add_executable(program_${name} ${source})
  set_target_properties(program_${name} PROPERTIES OUTPUT_NAME ${name}
                        RUNTIME_OUTPUT_DIRECTORY ${programs_folder})
  target_include_directories(program_${name} PRIVATE programs)
  # The same flags go to the compiler and the linker.
  target_compile_options(program_${name} PRIVATE $<$<C_COMPILER_ID:Clang>:-Qunused-arguments>)
  if(source MATCHES "\\.S$")
    target_compile_options(program_${name} PRIVATE -g ${flags})
    target_link_libraries(program_${name} PRIVATE -nostdlib -static ${flags})
  else()
    target_compile_options(program_${name} PRIVATE -O1 -g -UNDEBUG -pthread ${WARNINGS}
                           -Wno-unused-parameter ${flags})
    target_link_libraries(program_${name} PRIVATE -pthread ${flags} m)
  endif()
endfunction()

# reprise again, but with failpoints that obey $REPRISE_FAILPOINT, $REPRISE_SKID and $REPRISE_AUDIT.
add_executable(reprise-failpoints ${PROJECT_SOURCE_DIR}/src/cli/main.c failpoints.c skid.c audit.c)
target_compile_options(reprise-failpoints PRIVATE ${STRICT_WARNINGS})
target_link_libraries(reprise-failpoints PRIVATE supervisor)
target_link_options(reprise-failpoints PRIVATE -Wl,--wrap=calloc,--wrap=realloc,--wrap=reallocarray
                    -Wl,--wrap=pwrite,--wrap=ftruncate,--wrap=renameat,--wrap=openat
                    -Wl,--wrap=counter_event_parse,--wrap=counter_interrupt_after
                    -Wl,--wrap=call_record,--wrap=call_continue,--wrap=tracefmt_writer_append)
set_target_properties(reprise-failpoints PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${programs_folder})

file(GLOB sources CONFIGURE_DEPENDS unit/*.c)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(unit_${name} ${source})
  target_compile_options(unit_${name} PRIVATE ${STRICT_WARNINGS} -Wno-unused-parameter
                         -Wno-missing-field-initializers)
  target_link_libraries(unit_${name} PRIVATE supervisor cmocka)
  add_isolated_test(unit/${name} ${source} $<TARGET_FILE:unit_${name}>)
endforeach()

file(GLOB sources CONFIGURE_DEPENDS tools/*.c)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_compile_options(${name} PRIVATE ${STRICT_WARNINGS})
  target_link_libraries(${name} PRIVATE supervisor)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${programs_folder})
endforeach()

file(GLOB sources CONFIGURE_DEPENDS fixtures/*.c fixtures/*.S)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_program(${name} ${source})
endforeach()

file(GLOB sources CONFIGURE_DEPENDS races/*.c)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_program(race_${name} ${source})
  add_program(mended_${name} ${source})
  target_compile_definitions(program_mended_${name} PRIVATE FIXED=1)
endforeach()

file(GLOB sources CONFIGURE_DEPENDS programs/*.c programs/*.S)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_program(${name} ${source})
  add_round_trips(programs/${name} ${source} ${programs_folder}/${name})
endforeach()

file(GLOB sources CONFIGURE_DEPENDS scenarios/*.sh)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_round_trips(scenarios/${name} ${source} ${source})
endforeach()

file(GLOB sources CONFIGURE_DEPENDS cli/*.sh)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_isolated_test(cli/${name} ${source} bash ${source})
  read_setting(${source} slow slow)
  if(slow)
    set_tests_properties(cli/${name} PROPERTIES LABELS slow)
  endif()
endforeach()

add_subdirectory(fuzz)
