# What `cmake --install` and CPack ship. docs/installing.md lists it.
include(GNUInstallDirs)

add_executable(generate generate.c manual.c bash.c zsh.c)
target_compile_options(generate PRIVATE ${STRICT_WARNINGS})
target_link_libraries(generate PRIVATE supervisor)

set(generated reprise.1 reprise.bash _reprise)
foreach(name IN LISTS generated)
  set(template ${CMAKE_CURRENT_SOURCE_DIR}/${name})
  add_custom_command(OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/${name} DEPENDS generate ${template}
                     COMMAND generate ${template} ${CMAKE_CURRENT_BINARY_DIR}/${name})
endforeach()
list(TRANSFORM generated PREPEND ${CMAKE_CURRENT_BINARY_DIR}/)
add_custom_target(manual_and_completions DEPENDS ${generated})

set(exports ${CMAKE_CURRENT_SOURCE_DIR}/tracefmt.map)
add_library(tracefmt_shared SHARED $<TARGET_OBJECTS:tracefmt>)
target_link_libraries(tracefmt_shared PRIVATE -lzstd -lxxhash -pthread)
target_link_options(tracefmt_shared PRIVATE -Wl,--version-script=${exports})
set_target_properties(tracefmt_shared PROPERTIES OUTPUT_NAME tracefmt SOVERSION 2
                      LINKER_LANGUAGE C LINK_DEPENDS ${exports})
file(RELATIVE_PATH includes_from_libraries ${CMAKE_INSTALL_FULL_LIBDIR}
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(tracefmt.pc.in tracefmt.pc @ONLY)

# Whoever has built only the program can still install.
add_dependencies(reprise manual_and_completions tracefmt_shared)

install(TARGETS reprise tracefmt tracefmt_shared)
install(FILES ${PROJECT_SOURCE_DIR}/tracefmt/include/tracefmt.h TYPE INCLUDE)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/tracefmt.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/reprise.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/reprise.bash RENAME reprise
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/_reprise
        DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions)
install(FILES ${PROJECT_SOURCE_DIR}/README.md TYPE DOC)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs ${PROJECT_SOURCE_DIR}/examples TYPE DOC)

# Never run from here, but so it is compiled and linted with the rest.
add_executable(list_events ${PROJECT_SOURCE_DIR}/examples/list_events.c)
target_compile_options(list_events PRIVATE ${STRICT_WARNINGS})
target_link_libraries(list_events PRIVATE tracefmt)

set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_PACKAGE_CONTACT "The reprise maintainers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "record a program once, then replay and debug that exact run")
set(CPACK_PACKAGE_DESCRIPTION "\
reprise records a Linux x86-64 program with its threads and child processes,
and replays it forwards and backwards under gdb. It needs no performance
counters or privileges. libtracefmt, which reads its traces, is included.")
set(CPACK_STRIP_FILES ON)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_SOURCE_DIR}/debian-layout.cmake)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
# For debug, and for snippet's assembler.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "gdb, binutils")
include(CPack)
