# A toolchain file for 64-bit Arm Linux, with the cross compiler of Debian and Ubuntu.
# Libraries come from multiarch packages, or from those unpacked in PUNA_ARM_ROOT.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)

set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES PUNA_ARM_ROOT)
set(ENV{PKG_CONFIG_LIBDIR} ${PUNA_ARM_ROOT}/usr/lib/aarch64-linux-gnu/pkgconfig)
if(PUNA_ARM_ROOT)
  set(ENV{PKG_CONFIG_SYSROOT_DIR} ${PUNA_ARM_ROOT})
  set(CMAKE_FIND_ROOT_PATH ${PUNA_ARM_ROOT})
  set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
  foreach(kind INCLUDE LIBRARY PACKAGE)
    set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
  endforeach()
endif()
