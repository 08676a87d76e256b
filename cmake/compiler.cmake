set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# The program and the shared libraries are made of the same objects.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # With relative paths, ccache serves every copy of the project.
  cmake_path(GET CMAKE_CURRENT_LIST_DIR PARENT_PATH source_root)
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${source_root} ${CCACHE})
endif()

# A contracted multiply and add would round differently from one CPU to the next.
add_compile_options(-ffp-contract=off -fno-math-errno)
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)

if(PUNA_SANITIZE)
  add_compile_options(-fsanitize=${PUNA_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_compile_definitions(_GLIBCXX_ASSERTIONS PUNA_COMPACT_KERNELS)
  add_link_options(-fsanitize=${PUNA_SANITIZE})
endif()
if(PUNA_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()
