# llama.cpp's own version in llama-cpp-python 0.3.38. Programs ask for libllama.so.1.
set(llama_version 1.0.0)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

file(GLOB sources CONFIGURE_DEPENDS *.cpp *.h)
add_library(puna_llama_objects OBJECT ${sources})
target_include_directories(puna_llama_objects PUBLIC ${PROJECT_SOURCE_DIR}/include
                           INTERFACE ${PROJECT_SOURCE_DIR}/bindings)
target_compile_definitions(puna_llama_objects PRIVATE LLAMA_ABI_VERSION="${llama_version}")
puna_unity_build(puna_llama_objects ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_options(puna_llama_objects PRIVATE -O1)
target_link_libraries(puna_llama_objects PRIVATE fmt::fmt nlohmann_json::nlohmann_json PkgConfig::PCRE2)

add_library(puna_llama SHARED)
target_link_libraries(puna_llama PRIVATE puna_llama_objects puna_library)
# With -Bsymbolic, its calls to itself cannot end up in another libllama in the same process.
target_link_options(puna_llama PRIVATE LINKER:--version-script=${exports} LINKER:--no-undefined
                    LINKER:-Bsymbolic)
set_target_properties(puna_llama PROPERTIES OUTPUT_NAME llama VERSION ${llama_version} SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/llama LINK_DEPENDS ${exports}
                      INSTALL_RPATH $ORIGIN/../..)

# In a folder of its own, it shadows nothing unasked.
install(TARGETS puna_llama LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/puna/llama)
add_dependencies(installable puna_llama)
