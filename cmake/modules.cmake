# puna_module(FOLDER [USES module...] [LINKS library...]) makes src/FOLDER the library puna_FOLDER.
function(puna_module folder)
  cmake_parse_arguments(PARSE_ARGV 1 module "" "" "USES;LINKS")
  string(REPLACE "/" "_" name ${folder})
  string(REPLACE "/" "_" uses "${module_USES}")
  list(TRANSFORM uses PREPEND puna_)

  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${folder}/*.cpp src/${folder}/*.h)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  add_library(puna_${name} STATIC ${sources})
  # A module inside another one's folder takes its files from that one.
  string(REGEX MATCH "^[^/]+" outer ${folder})
  if(NOT outer STREQUAL folder AND TARGET puna_${outer})
    get_target_property(others puna_${outer} SOURCES)
    list(REMOVE_ITEM others ${sources})
    set_target_properties(puna_${outer} PROPERTIES SOURCES "${others}")
  endif()
  set_target_properties(puna_${name} PROPERTIES LINKER_LANGUAGE CXX)
  target_include_directories(puna_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(puna_${name} PUBLIC ${uses} ${module_LINKS})
  puna_unity_build(puna_${name} src/${folder})
endfunction()

# Makes libFILE.so from all of a module's objects. The library exports only the C interface.
function(puna_shared_library target file module)
  set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
  add_library(${target} SHARED $<TARGET_OBJECTS:${module}>)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${file} VERSION ${PROJECT_VERSION}
                        SOVERSION 1 LINK_DEPENDS ${exports})
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${target} PRIVATE ${module})
  # The library stays loaded after dlclose, since its handler of SIGBUS stays installed.
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports} LINKER:--no-undefined
                      LINKER:-z,nodelete)
endfunction()

# Tells the registry which files src/models/architectures holds.
function(puna_list_architectures target root)
  file(GLOB files CONFIGURE_DEPENDS ${root}/src/models/architectures/*.cpp)
  list(TRANSFORM files REPLACE ".*/(.*)\\.cpp$" "each(\\1)")
  list(JOIN files " " calls)
  file(CONFIGURE OUTPUT generated/architecture_files.h
       CONTENT "#define PUNA_ARCHITECTURE_FILES(each) ${calls}\n")
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
endfunction()
