# The code that runs inside a tracee is linked for its usual address there, and embedded.
file(GLOB image_sources CONFIGURE_DEPENDS runtime/image/*.c runtime/image/*.S)
set(image_script ${CMAKE_CURRENT_SOURCE_DIR}/runtime/image/image.ld)
set(image_file ${CMAKE_CURRENT_BINARY_DIR}/runtime.bin)
add_executable(runtime ${image_sources} ${PROJECT_SOURCE_DIR}/tracefmt/src/register_hash.c)
target_include_directories(runtime PRIVATE . ${PROJECT_SOURCE_DIR}/tracefmt/include)
target_compile_definitions(runtime PRIVATE IN_RUNTIME)
target_compile_options(runtime PRIVATE ${STRICT_WARNINGS} -O2 -ffreestanding -mgeneral-regs-only
    -fpie -fno-stack-protector -fcf-protection=none -fno-sanitize=all -fno-profile-arcs -fno-lto)
target_link_options(runtime PRIVATE -nostdlib -static -fno-sanitize=all -Wl,--build-id=none
    -Wl,--no-relax -T ${image_script})
set_target_properties(runtime PROPERTIES LINK_DEPENDS ${image_script})
add_custom_command(OUTPUT ${image_file} DEPENDS runtime
    COMMAND ${CMAKE_OBJCOPY} -O binary $<TARGET_FILE:runtime> ${image_file})
set_source_files_properties(runtime/templates.S PROPERTIES OBJECT_DEPENDS ${image_file}
    COMPILE_DEFINITIONS RUNTIME_IMAGE_FILE="${image_file}")

file(GLOB debugger_scripts CONFIGURE_DEPENDS gdb/*.py)
set_source_files_properties(gdb/script_text.S PROPERTIES OBJECT_DEPENDS "${debugger_scripts}"
    COMPILE_DEFINITIONS SCRIPTS="${CMAKE_CURRENT_SOURCE_DIR}/gdb")

# Everything but main(), so that unit tests link against the code that ships.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c *.S)
list(FILTER sources EXCLUDE REGEX "/cli/main\\.c$|/runtime/image/")
add_library(supervisor STATIC ${sources})
target_include_directories(supervisor PUBLIC .)
target_compile_options(supervisor PRIVATE ${STRICT_WARNINGS})
target_compile_definitions(supervisor PUBLIC REPRISE_VERSION="${PROJECT_VERSION}")
target_link_libraries(supervisor PUBLIC tracefmt Zydis pfm dw elf unwind-generic jansson xxhash m)
target_link_options(supervisor INTERFACE -no-pie -Wl,--build-id)

add_executable(reprise cli/main.c)
target_compile_options(reprise PRIVATE ${STRICT_WARNINGS})
target_link_libraries(reprise PRIVATE supervisor)
set_target_properties(reprise PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
