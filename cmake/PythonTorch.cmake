# Finds the torch package that the Python extension is built for. Sets LAPLACE_TORCH_PACKAGE and LAPLACE_TORCH_VERSION.
if(NOT SKBUILD)
  find_program(Python_EXECUTABLE ${LAPLACE_PYTHON} REQUIRED)
endif()
execute_process(
  COMMAND ${Python_EXECUTABLE} -c [[
from importlib import metadata, util
print(util.find_spec("torch").submodule_search_locations[0], metadata.version("torch").split("+")[0], sep=";", end="")]]
  OUTPUT_VARIABLE _found RESULT_VARIABLE _status ERROR_QUIET)
if(NOT _status EQUAL 0)
  message(FATAL_ERROR "The Python package is built against torch, which ${Python_EXECUTABLE} lacks. Run: pip install torch")
endif()
list(POP_FRONT _found LAPLACE_TORCH_PACKAGE LAPLACE_TORCH_VERSION)

if(SKBUILD)
  set(LibTorch_ROOT ${LAPLACE_TORCH_PACKAGE})
  # pip cannot install C++ libraries. Where apt can fetch them they are unpacked here, and elsewhere CMake names them.
  execute_process(COMMAND bash ${PROJECT_SOURCE_DIR}/scripts/wheel-libraries.sh ${PROJECT_BINARY_DIR}/libraries)
  file(GLOB _multiarch ${PROJECT_BINARY_DIR}/libraries/usr/lib/*-linux-*)
  list(APPEND CMAKE_PREFIX_PATH ${PROJECT_BINARY_DIR}/libraries/usr ${_multiarch} ${_multiarch}/cmake)
endif()
