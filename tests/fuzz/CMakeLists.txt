# Any build compiles the targets and replays their seeds. One with libFuzzer's instrumentation also links laplace_fuzz.
add_library(laplace_fuzz_targets OBJECT
  archive_target.cpp data_targets.cpp memory.cpp op_call.cpp ops_target.cpp pt2_input.cpp pt2_target.cpp
  record_mutation.cpp sealing.cpp target.cpp wrapping.cpp)
target_include_directories(laplace_fuzz_targets PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(laplace_fuzz_targets PUBLIC laplace_api laplace_io laplace_fixtures ZLIB::ZLIB)

laplace_test(fuzz USES fuzz_targets
  SOURCES archive_safety_test.cpp model_findings_test.cpp op_findings_test.cpp targets_test.cpp)

add_library(laplace_fuzz_driver OBJECT driver.cpp)
target_link_libraries(laplace_fuzz_driver PRIVATE laplace_fuzz_targets)

if(LAPLACE_SANITIZE MATCHES "fuzzer-no-link")
  # Only the library's coverage should guide the search. These options must follow those of laplace_settings.
  add_library(laplace_fuzz_unguided INTERFACE)
  target_compile_options(laplace_fuzz_unguided INTERFACE -O1 -fno-sanitize=fuzzer-no-link)
  target_link_libraries(laplace_fuzz_targets PRIVATE laplace_fuzz_unguided)
  add_executable(laplace_fuzz)
  target_link_libraries(laplace_fuzz PRIVATE laplace_fuzz_driver laplace_fuzz_targets)
  target_link_options(laplace_fuzz PRIVATE -fsanitize=fuzzer)
endif()
