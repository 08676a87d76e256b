# What `cmake --install` and CPack put in place. No installed file names the prefix, so it can move.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(generated ${PROJECT_BINARY_DIR}/generated)
set(pkgconfig_folder ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
file(RELATIVE_PATH pkgconfig_to_headers ${pkgconfig_folder} ${CMAKE_INSTALL_FULL_INCLUDEDIR})

add_custom_target(installable COMMENT "Built all that is installed")

# puna_install_library(TARGET NAME HEADER...) installs a library, as puna::NAME for find_package.
function(puna_install_library target name)
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
  install(TARGETS ${target} EXPORT puna INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  list(TRANSFORM ARGN PREPEND include/)
  install(FILES ${ARGN} TYPE INCLUDE)
  add_dependencies(installable ${target})
endfunction()

function(puna_install_pkgconfig name description requires)
  configure_file(cmake/puna.pc.in ${generated}/${name}.pc @ONLY)
  install(FILES ${generated}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

puna_install_library(puna_library puna puna.h puna.hpp puna_support.hpp)
puna_install_pkgconfig(puna "Runs open language models" "")

if(NOT PUNA_CORE_ONLY)
  puna_install_library(puna_hub_library hub puna_hub.h puna_hub.hpp)
  puna_install_pkgconfig(puna-hub "Finds and downloads models for Puna" puna)
  set_property(TARGET puna_hub_library APPEND PROPERTY INSTALL_RPATH $ORIGIN)

  install(TARGETS puna)
  add_dependencies(installable puna)
  if(TARGET puna-mpi)
    install(TARGETS puna-mpi DESTINATION lib/puna) # where the program looks, from its own folder
  endif()
  set(data ${CMAKE_INSTALL_DATADIR})
  install(FILES completions/puna.bash DESTINATION ${data}/bash-completion/completions RENAME puna)
  install(FILES completions/puna.zsh DESTINATION ${data}/zsh/site-functions RENAME _puna)
  install(FILES completions/puna.fish DESTINATION ${data}/fish/vendor_completions.d)
endif()

set(cmake_folder ${CMAKE_INSTALL_LIBDIR}/cmake/puna)
install(EXPORT puna NAMESPACE puna:: FILE puna-targets.cmake DESTINATION ${cmake_folder})
configure_package_config_file(cmake/puna-config.cmake.in ${generated}/puna-config.cmake
                              INSTALL_DESTINATION ${cmake_folder} NO_SET_AND_CHECK_MACRO)
# Releases only add to the interface.
write_basic_package_version_file(${generated}/puna-config-version.cmake
                                 COMPATIBILITY AnyNewerVersion)
install(FILES ${generated}/puna-config.cmake ${generated}/puna-config-version.cmake
        DESTINATION ${cmake_folder})

install(FILES README.md CHANGELOG.md LICENSE TYPE DOC)
install(DIRECTORY docs examples TYPE DOC REGEX "/examples/(build[^/]*|__pycache__)$" EXCLUDE)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_VENDOR "The Puna authors")
set(CPACK_PACKAGE_CONTACT ${CPACK_PACKAGE_VENDOR})
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "runs open language models on your own hardware")
set(CPACK_PACKAGE_DESCRIPTION "Puna reads GGUF files and Hugging Face folders, and gives the same
results whatever the batch, the thread count or the CPU.")
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ
                                                GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/debian_layout.cmake)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
if(NOT PUNA_CORE_ONLY)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS ca-certificates)
endif()
if(TARGET puna-mpi)
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS openmpi-bin)
endif()
include(CPack)
