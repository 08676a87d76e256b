# The part of Puna that computes, for 64-bit Arm. It needs no Arm library but the compiler's own.
cmake_minimum_required(VERSION 3.22)
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
project(puna_arm LANGUAGES CXX)

cmake_path(SET root NORMALIZE ${PROJECT_SOURCE_DIR}/../..)
set(CMAKE_CXX_FLAGS_RELEASE -O0)
include(${root}/cmake/compiler.cmake)
include(${root}/cmake/modules.cmake)

file(GLOB_RECURSE computing CONFIGURE_DEPENDS ${root}/src/backends/*.cpp ${root}/src/quant/*.cpp)
set_source_files_properties(${computing} PROPERTIES COMPILE_OPTIONS -O3)
foreach(module base checkpoint plan models cache)
  file(GLOB_RECURSE found CONFIGURE_DEPENDS ${root}/src/${module}/*.cpp)
  list(APPEND others ${found})
endforeach()
foreach(name context footprint scheduler self_test)
  list(APPEND others ${root}/src/engine/${name}.cpp)
endforeach()

# It needs utf8proc, and bits.cpp stands in for it.
list(FILTER others EXCLUDE REGEX "/utf8\\.cpp$")

add_executable(bits bits.cpp ${computing} ${others})
puna_list_architectures(bits ${root})
target_include_directories(bits PRIVATE ${root}/src)
target_compile_definitions(bits PRIVATE FMT_HEADER_ONLY)
target_link_options(bits PRIVATE -static)
