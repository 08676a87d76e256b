# puna_unity_build(TARGET FOLDER) compiles the C++ files that the target has in FOLDER as one
# translation unit, since most of the compiler's time goes to library headers. So file-local names
# must be unique within a target.
#
# A file stays apart if it has flags of its own, the property SKIP_UNITY_BUILD_INCLUSION, or
# `#define PUNA_ISA`, which selects an instruction set for the rest of the translation unit.
# CMake's own UNITY_BUILD includes by absolute path, which keeps ccache from serving other copies.
function(puna_unity_build target folder)
  if(PUNA_UNITY)
    cmake_path(ABSOLUTE_PATH folder NORMALIZE)
    # Waits until the calling CMakeLists.txt has set all its sources and their properties.
    cmake_language(EVAL CODE "cmake_language(DEFER CALL puna_join_sources ${target} [[${folder}]])")
  endif()
endfunction()

function(puna_join_sources target folder)
  get_target_property(sources ${target} SOURCES)
  foreach(source ${sources})
    cmake_path(IS_PREFIX folder ${source} inside)
    if(NOT inside OR NOT source MATCHES "\\.cpp$")
      continue()
    endif()
    file(STRINGS ${source} apart REGEX "^#define PUNA_ISA ")
    foreach(name SKIP_UNITY_BUILD_INCLUSION HEADER_FILE_ONLY COMPILE_OPTIONS COMPILE_DEFINITIONS)
      get_property(value SOURCE ${source} PROPERTY ${name})
      string(APPEND apart "${value}")
    endforeach()
    if(apart STREQUAL "")
      list(REMOVE_ITEM sources ${source})
      file(RELATIVE_PATH path ${PROJECT_SOURCE_DIR} ${source})
      string(APPEND includes "#include \"${path}\"\n")
    endif()
  endforeach()
  # clangd takes a file's flags from the entry of compile_commands.json with the most similar path.
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${folder})
  set(unit ${PROJECT_BINARY_DIR}/unity/${folder}/all.cpp)
  file(CONFIGURE OUTPUT ${unit} CONTENT "${includes}")
  list(APPEND sources ${unit})
  set_target_properties(${target} PROPERTIES SOURCES "${sources}")
  target_compile_options(${target} PRIVATE -iquote${PROJECT_SOURCE_DIR}
                         $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
endfunction()
