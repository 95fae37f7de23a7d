if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 12)
  message(FATAL_ERROR "laplace needs g++ 12 or later, and ${CMAKE_CXX_COMPILER} is ${CMAKE_CXX_COMPILER_VERSION}. "
    "On Debian or Ubuntu, run: sudo apt-get install g++-12. Then configure afresh with -DCMAKE_CXX_COMPILER=g++-12.")
endif()

find_package(LibTorch 2.10 REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(fmt REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)
find_package(cereal REQUIRED)
find_package(nlohmann_json REQUIRED)

# xxHash and libzip ship no CMake package that works on both Debian and conda-forge.
find_path(xxhash_INCLUDE_DIR xxhash.h REQUIRED)
add_library(xxhash::xxhash INTERFACE IMPORTED)
target_include_directories(xxhash::xxhash INTERFACE ${xxhash_INCLUDE_DIR})
# Defined as nothing, as a source file that says "#define XXH_INLINE_ALL" itself does.
target_compile_definitions(xxhash::xxhash INTERFACE XXH_INLINE_ALL=)

find_path(zip_INCLUDE_DIR zip.h REQUIRED)
find_library(zip_LIBRARY zip REQUIRED)
add_library(zip::zip UNKNOWN IMPORTED)
set_target_properties(zip::zip PROPERTIES
  IMPORTED_LOCATION ${zip_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${zip_INCLUDE_DIR})

if(LAPLACE_BUILD_IO)
  find_package(ZLIB REQUIRED)
endif()
