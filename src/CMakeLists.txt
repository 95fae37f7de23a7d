# The library that users link: the layers that define public symbols, and whatever those need.
add_library(laplace SHARED)
add_library(laplace::laplace ALIAS laplace)
foreach(layer IN ITEMS api core io linalg)
  if(TARGET laplace_${layer})
    target_sources(laplace PRIVATE $<TARGET_OBJECTS:laplace_${layer}>)
    target_link_libraries(laplace PRIVATE laplace_${layer})
  endif()
endforeach()
target_include_directories(laplace PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(laplace PUBLIC cxx_std_20)
target_link_libraries(laplace PUBLIC LibTorch::cpu)
# Source stays compatible for good, but an options struct may grow in a minor release.
set_target_properties(laplace PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  LINK_DEPENDS ${PROJECT_SOURCE_DIR}/cmake/exports.map)
target_link_options(laplace PRIVATE "LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map")
