# Finds LibTorch, and defines LibTorch::cpu. A CUDA build of it also gives LibTorch::cuda and LibTorch_CUDA_MAJOR.
# It takes the one that find_package(Torch) found, or looks in LibTorch_ROOT, CMAKE_PREFIX_PATH and LibTorch_HINTS.
#
# LibTorch's own TorchConfig.cmake is not used: in a CUDA build of LibTorch it demands the CUDA Toolkit and links every
# CUDA library, and a CPU host must need neither.
if(Torch_FOUND AND TORCH_INSTALL_PREFIX)
  set(_where HINTS ${TORCH_INSTALL_PREFIX} NO_DEFAULT_PATH) # A process cannot hold two.
else()
  set(_where HINTS ${LibTorch_HINTS})
endif()
find_path(LibTorch_INCLUDE_DIR torch/csrc/api/include/torch/torch.h ${_where} PATH_SUFFIXES include)
find_library(LibTorch_CPU_LIBRARY torch_cpu ${_where} PATH_SUFFIXES lib)
find_library(LibTorch_C10_LIBRARY c10 ${_where} PATH_SUFFIXES lib)

if(LibTorch_INCLUDE_DIR)
  set(_api ${LibTorch_INCLUDE_DIR}/torch/csrc/api/include)
  find_file(LibTorch_VERSION_HEADER version.h PATHS ${LibTorch_INCLUDE_DIR}/torch/headeronly ${_api}/torch NO_DEFAULT_PATH)
  file(STRINGS ${LibTorch_VERSION_HEADER} _lines REGEX "^#define TORCH_VERSION_(MAJOR|MINOR|PATCH) ")
  string(REGEX MATCHALL "[0-9]+" _numbers "${_lines}")
  list(JOIN _numbers . LibTorch_VERSION)
endif()

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(LibTorch
  REQUIRED_VARS LibTorch_CPU_LIBRARY LibTorch_C10_LIBRARY LibTorch_INCLUDE_DIR
  VERSION_VAR LibTorch_VERSION
  REASON_FAILURE_MESSAGE "In a fresh build folder, pass -DLibTorch_ROOT=DIR, the folder with include/ and lib/.")

cmake_path(GET LibTorch_CPU_LIBRARY PARENT_PATH LibTorch_LIBRARY_DIR)

if(LibTorch_FOUND AND NOT TARGET LibTorch::cpu)
  add_library(LibTorch::cpu INTERFACE IMPORTED GLOBAL)
  target_include_directories(LibTorch::cpu INTERFACE ${LibTorch_INCLUDE_DIR} ${_api})
  target_link_libraries(LibTorch::cpu INTERFACE ${LibTorch_CPU_LIBRARY} ${LibTorch_C10_LIBRARY})
  # conda-forge's LibTorch, and every library of its environment, needs the newer C++ runtime that lies beside it.
  add_library(LibTorch::runtime INTERFACE IMPORTED GLOBAL)
  target_link_libraries(LibTorch::cpu INTERFACE LibTorch::runtime)
  # A linker with a sysroot, such as conda-forge's, does not look along the rpath for what libraries need.
  target_link_options(LibTorch::runtime INTERFACE "LINKER:-rpath-link,${LibTorch_LIBRARY_DIR}")
  if(EXISTS ${LibTorch_LIBRARY_DIR}/libstdc++.so.6)
    target_link_libraries(LibTorch::runtime INTERFACE ${LibTorch_LIBRARY_DIR}/libstdc++.so.6)
  endif()
endif()

if(LibTorch_FOUND AND EXISTS ${LibTorch_LIBRARY_DIR}/libtorch_cuda.so)
  file(STRINGS ${LibTorch_LIBRARY_DIR}/libc10_cuda.so _runtime REGEX "^libcudart.*\\.so\\.[0-9]+$" LIMIT_COUNT 1)
  string(REGEX MATCH "[0-9]+$" LibTorch_CUDA_MAJOR "${_runtime}")
  if(NOT TARGET LibTorch::cuda)
    add_library(LibTorch::cuda INTERFACE IMPORTED GLOBAL)
    target_link_libraries(LibTorch::cuda INTERFACE
      ${LibTorch_LIBRARY_DIR}/libtorch_cuda.so ${LibTorch_LIBRARY_DIR}/libc10_cuda.so LibTorch::cpu)
  endif()
endif()
