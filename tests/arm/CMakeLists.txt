# Takes in the core library as an app would, and builds the programs of tests/e2e/test_arm.py.
cmake_minimum_required(VERSION 3.22)
project(puna_arm LANGUAGES C CXX)

cmake_path(SET root NORMALIZE ${PROJECT_SOURCE_DIR}/../..)
set(PUNA_CORE_ONLY ON)
add_subdirectory(${root} puna EXCLUDE_FROM_ALL)
include(${root}/cmake/compiler.cmake)

# To save time, only the code that computes is optimised.
get_directory_property(modules DIRECTORY ${root} BUILDSYSTEM_TARGETS)
list(FILTER modules EXCLUDE REGEX "^puna_(backends_.*|weights_quant)$")
foreach(module ${modules})
  target_compile_options(${module} PRIVATE -O0)
endforeach()

add_executable(bits bits.cpp)
target_compile_options(bits PRIVATE -O0)
target_link_libraries(bits PRIVATE puna_runtime_load)

add_executable(chat ${root}/examples/chat.c)
add_executable(resume resume.c)
target_link_libraries(chat PRIVATE puna::puna)
target_link_libraries(resume PRIVATE puna::puna)
