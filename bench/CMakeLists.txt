add_executable(laplace_bench job.cpp main.cpp measurements.cpp rates.cpp)
# The precompiled header is built as a library's code is, so a program that shares it must be too.
set_target_properties(laplace_bench PROPERTIES POSITION_INDEPENDENT_CODE OFF)
target_compile_options(laplace_bench PRIVATE -fPIC $<$<CONFIG:Release>:-O1>)
# The shared library's own objects, because it exports neither the plain forward pass nor linalg::matmul.
target_link_libraries(laplace_bench PRIVATE
  laplace_api laplace_io laplace_model laplace_linalg nlohmann_json::nlohmann_json)
laplace_use_precompiled(laplace_bench laplace_aten_header)
