# Gives the CUDA back end its kernels and the runtime, if there is a toolkit.
set(folder ${PROJECT_SOURCE_DIR}/src/backends/cuda)
# The GPU emulator of the tests replaces these objects at link time.
set_source_files_properties(${folder}/runtime.cpp ${folder}/no_toolkit.cpp PROPERTIES
                            SKIP_UNITY_BUILD_INCLUSION ON)
# scripts/run sets DEFERRED on a machine without a driver, and the other scripts turn it into AUTO.
if(NOT PUNA_CUDA MATCHES "^(OFF|DEFERRED)$" AND NOT CMAKE_CROSSCOMPILING AND NOT PUNA_SANITIZE)
  find_package(CUDAToolkit 12.0 QUIET)
endif()
if(NOT TARGET CUDA::cudart_static OR NOT CUDAToolkit_NVCC_EXECUTABLE)
  if(PUNA_CUDA STREQUAL "ON")
    message(FATAL_ERROR "PUNA_CUDA is ON, but there is no CUDA toolkit 12 or later; put nvcc on PATH")
  endif()
  message(STATUS "Building without CUDA")
  set_source_files_properties(${folder}/runtime.cpp PROPERTIES HEADER_FILE_ONLY ON)
  return()
endif()
message(STATUS "Building with CUDA ${CUDAToolkit_VERSION}")
set_source_files_properties(${folder}/no_toolkit.cpp PROPERTIES HEADER_FILE_ONLY ON)
target_link_libraries(puna_backends_cuda PRIVATE CUDA::cudart_static)

# A GPU's self-test result is stored under this digest, so changed kernels are tested again.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*)
set(inputs ${sources} ${folder}/../../plan/functions.h ${folder}/../../weights/quant/coding.h
           ${CMAKE_CURRENT_LIST_FILE})
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${inputs})
set(digest ${CUDAToolkit_VERSION})
foreach(source ${inputs})
  file(SHA256 ${source} own)
  string(SHA256 digest "${digest}${own}")
endforeach()
set_source_files_properties(${folder}/runtime.cpp PROPERTIES
                            COMPILE_DEFINITIONS PUNA_KERNEL_DIGEST="${digest}")

# Code for 8.0 runs on 8.6 and 8.9 too, and the driver compiles the PTX for later GPUs.
set(flags -std=c++20 -O3 --expt-relaxed-constexpr -fmad=false -Xfatbin=-compress-all
          -Xcompiler=-fPIC,-fvisibility=hidden -gencode=arch=compute_75,code=sm_75
          -gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_90,code=sm_90
          -gencode=arch=compute_90,code=compute_90)
# CMake's own CUDA language knows C++20 only from 3.25.2.
list(FILTER sources INCLUDE REGEX "\\.cu$")
foreach(source ${sources})
  cmake_path(GET source STEM name)
  set(object generated/cuda_${name}.o)
  add_custom_command(
    OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/${object}
    COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${CUDAToolkit_NVCC_EXECUTABLE} ${flags}
            -I${PROJECT_SOURCE_DIR}/src -MD -MF ${object}.d -c ${source} -o ${object}
    DEPENDS ${source} DEPFILE ${CMAKE_CURRENT_BINARY_DIR}/${object}.d
    COMMENT "Building CUDA kernels ${name}" VERBATIM)
  target_sources(puna_backends_cuda PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${object})
endforeach()
