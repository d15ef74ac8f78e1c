find_package(Threads REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS src/*.c)
add_library(tracefmt STATIC ${sources})
set_target_properties(tracefmt PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(tracefmt PUBLIC include)
target_compile_options(tracefmt PRIVATE ${STRICT_WARNINGS})
target_link_libraries(tracefmt PRIVATE zstd xxhash Threads::Threads)
