laplace_test(public SOURCES signatures_test.cpp values_test.cpp LIBRARIES laplace::laplace)

# Each public header compiles alone, as a user's only include.
file(GLOB headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/include/laplace/*.h)
add_library(public_headers OBJECT)
foreach(header IN LISTS headers)
  file(CONFIGURE OUTPUT ${header}.cpp CONTENT "#include <@header@>\n")
  target_sources(public_headers PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${header}.cpp)
endforeach()
set_target_properties(public_headers PROPERTIES UNITY_BUILD OFF EXPORT_COMPILE_COMMANDS OFF)
target_link_libraries(public_headers PRIVATE laplace_settings)
target_compile_options(public_headers PRIVATE -Wpedantic)
add_dependencies(public_tests public_headers)
