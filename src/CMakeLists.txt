# Everything but main(), so that unit tests link against the code that ships.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c *.S)
list(FILTER sources EXCLUDE REGEX "/cli/main\\.c$")
add_library(supervisor STATIC ${sources})
target_include_directories(supervisor PUBLIC .)
target_compile_options(supervisor PRIVATE ${STRICT_WARNINGS})
target_compile_definitions(supervisor PUBLIC REPRISE_VERSION="${PROJECT_VERSION}")
target_link_libraries(supervisor PUBLIC tracefmt Zydis pfm dw elf unwind-generic jansson xxhash m)
target_link_options(supervisor INTERFACE -no-pie)

add_executable(reprise cli/main.c)
target_compile_options(reprise PRIVATE ${STRICT_WARNINGS})
target_link_libraries(reprise PRIVATE supervisor)
set_target_properties(reprise PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
