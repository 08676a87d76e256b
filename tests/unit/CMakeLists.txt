find_package(GTest REQUIRED)

add_custom_target(test_programs)

# Each folder is one test program, named after the module that it tests.
function(puna_test name)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cpp)
  add_executable(test_${name} ${sources})
  target_include_directories(test_${name} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  puna_unity_build(test_${name} ${name})
  # Tests run in the project's root. An absolute path would keep ccache from serving other copies.
  target_compile_definitions(test_${name} PRIVATE PUNA_TEST_DATA="tests/data")
  # Tests compile several times faster this way, and the code under test keeps its own flags.
  target_compile_options(test_${name} PRIVATE -O0)
  target_link_libraries(test_${name} PRIVATE ${ARGN} GTest::gmock GTest::gtest_main)
  add_dependencies(test_programs test_${name})
  add_test(NAME ${name} COMMAND test_${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  # Tests expect the CPU's bits, and must leave the user's cache folder alone.
  set_tests_properties(${name} PROPERTIES ENVIRONMENT
                       "CUDA_VISIBLE_DEVICES=-1;PUNA_CACHE=${CMAKE_CURRENT_BINARY_DIR}/cache-${name}")
endfunction()

foreach(module base weights_quant weights_checkpoint weights_hub text_tokenizer text_jinja
               text_grammar text_schema text_sampling text_chat plan runtime_speculation quantize)
  string(REGEX REPLACE "^[a-z]+_" "" name ${module})
  if(TARGET puna_${module})
    puna_test(${name} puna_${module})
  endif()
endforeach()
puna_test(kv_cache puna_runtime_kv_cache)
puna_test(runtime puna_runtime_load)
puna_test(api puna_api_library)
# puna.hpp and the headers in src declare the same names.
set_source_files_properties(api/wrapper_test.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
puna_test(architectures puna_runtime_load puna_runtime_steps puna_runtime_ranks)
puna_test(backends puna_runtime_load)
puna_test(llama puna_llama_objects puna_api_library)
target_sources(test_llama PRIVATE api/library.cpp)
# The emulated kernels would take minutes to run unoptimised.
file(GLOB emulated backends/emulated_*.cpp)
set_source_files_properties(${emulated} PROPERTIES
                            COMPILE_OPTIONS "-O1;-Wno-psabi;-fno-delete-null-pointer-checks")

# The CUDA kernels on the host. These objects come before the back end's library, so the linker takes
# neither its runtime nor its kernels.
find_package(Boost 1.74 CONFIG REQUIRED COMPONENTS context)
file(GLOB emulator CONFIGURE_DEPENDS cuda/emulator/*.cpp)
add_library(gpu_emulator OBJECT ${emulator})
target_include_directories(gpu_emulator PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(gpu_emulator PUBLIC puna_base Boost::context)
set_source_files_properties(cuda/emulator/kernels.cpp PROPERTIES COMPILE_OPTIONS -O1)
set_source_files_properties(cuda/emulator/primitives.cpp PROPERTIES COMPILE_OPTIONS -O3)
puna_test(cuda gpu_emulator puna_llama_objects puna_api_library)
target_sources(test_cuda PRIVATE api/library.cpp)
if(TARGET puna_cli)
  add_executable(puna-emulated ${PROJECT_SOURCE_DIR}/src/cli/main.cpp)
  target_link_libraries(puna-emulated PRIVATE gpu_emulator puna_cli)
endif()
