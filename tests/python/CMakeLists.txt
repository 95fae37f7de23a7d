if(TARGET laplace_python)
  # The name that `make test TESTS=python` builds.
  add_custom_target(python_tests DEPENDS laplace_python laplace_cli)
  add_test(NAME python COMMAND ${Python_EXECUTABLE} -B -m pytest -q -rs -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(python PROPERTIES
    ENVIRONMENT "PYTHONPATH=${PROJECT_BINARY_DIR}/python;LAPLACE_PROGRAM=$<TARGET_FILE:laplace_cli>")
endif()
