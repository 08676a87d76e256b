# CPack runs this on the installed files, to move those that Debian expects in other places.
if(CPACK_GENERATOR STREQUAL DEB)
  set(share ${CPACK_TEMPORARY_DIRECTORY}${CPACK_PACKAGING_INSTALL_PREFIX}/share)
  file(COPY_FILE ${share}/doc/puna/LICENSE ${share}/doc/puna/copyright)
  # Keeps dpkg-shlibdeps from making MPI a dependency: whoever runs mpirun has it already.
  file(WRITE ${CPACK_TEMPORARY_DIRECTORY}/debian/shlibs.local "libmpi 40\n")
  if(EXISTS ${share}/zsh)
    file(RENAME ${share}/zsh/site-functions ${share}/zsh/vendor-completions)
  endif()
endif()
