laplace_test(api USES test_support LIBRARIES laplace_fixtures
  SOURCES advice_test.cpp devices_test.cpp files_test.cpp golden_test.cpp storage_test.cpp)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/golden ${PROJECT_BINARY_DIR}/tests/golden SYMBOLIC)
