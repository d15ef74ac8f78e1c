add_library(tracefmt INTERFACE)
target_include_directories(tracefmt INTERFACE include)
