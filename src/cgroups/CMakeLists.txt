# Only a header, so that the program can share it with the library and still link to the public API alone.
add_library(laplace_cgroups INTERFACE)
target_include_directories(laplace_cgroups INTERFACE .)
