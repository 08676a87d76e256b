# shellcheck shell=bash
# Set-up shared by scripts/run, scripts/test and .ci/run. Each step does only what is missing.

root=$(dirname "$(dirname "$(realpath "${BASH_SOURCE[0]}")")")

# Each need is PACKAGE, or PACKAGE=TEST when a command that succeeds can stand in for the package.
build_needs=(
  'g++=hash g++' 'cmake=hash cmake' 'ninja-build=hash ninja' 'ccache=hash ccache'
  'pkg-config=hash pkg-config' 'libcurl4-openssl-dev=pkg-config libcurl'
  ca-certificates libcli11-dev libedit-dev libfmt-dev libhwloc-dev libpcre2-dev libssl-dev
  libutf8proc-dev libxxhash-dev nlohmann-json3-dev
)
# Debian 12 has a later Boost than its default one.
if grep -qs bookworm /etc/os-release; then
  boost_version=1.81
fi
build_needs+=("libboost${boost_version:-}-dev")
test_needs=("libboost-context${boost_version:-}-dev")
test_needs+=(libgmock-dev libgtest-dev 'openssl=hash openssl' 'python3-venv=has_python_venv')
test_needs+=(libopenmpi-dev openmpi-bin)
test_needs+=(bash-completion 'fish=hash fish' 'zsh=hash zsh')
# Ubuntu has Chromium only as a snap, so there the chat page's tests use one if it is installed.
if grep -qsx ID=debian /etc/os-release; then test_needs+=('chromium=hash chromium'); fi

die() {
  echo "$*" >&2
  exit 1
}

has_python_venv() { python3 -c 'import ensurepip, venv'; }

install_packages() {
  # Elsewhere than on Debian and Ubuntu, CMake names whatever is missing.
  hash apt-get dpkg-query 2>/dev/null || return 0
  local need installed missing=() apt=()
  installed=$(dpkg-query --show --showformat '${db:Status-Status}:${Package} ')
  for need in "$@"; do
    [[ " $installed" == *" installed:${need%%=*} "* ]] && continue
    [[ $need == *=* ]] && ${need#*=} 2>/dev/null && continue
    missing+=("${need%%=*}")
  done
  ((${#missing[@]})) || return 0

  echo "Installing ${missing[*]}"
  if ((EUID != 0)); then
    hash sudo 2>/dev/null || die "There is no sudo here. As root, run: apt-get install ${missing[*]}"
    apt=(sudo)
  fi
  apt+=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
  # One broken third-party source fails the update, yet rarely the install.
  "${apt[@]}" update || true
  "${apt[@]}" install --yes --no-install-recommends "${missing[@]}" ||
    die "Could not install the packages. As root, run: apt-get install ${missing[*]}"
}

# Prints how many jobs to run at once: one for each usable core, and at most one for each 1.5 GB.
job_count() {
  local jobs bytes limit period file
  jobs=$(env -u OMP_NUM_THREADS -u OMP_THREAD_LIMIT nproc)
  bytes=$(($(getconf _PHYS_PAGES) * $(getconf PAGE_SIZE)))
  for file in /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes; do
    [[ -r $file ]] && read -r limit <"$file" && [[ $limit != max ]] &&
      ((limit < bytes)) && bytes=$limit
  done
  if [[ -r /sys/fs/cgroup/cpu.max ]] && read -r limit period </sys/fs/cgroup/cpu.max; then
    [[ $limit != max ]] && ((limit < jobs * period)) && jobs=$(((limit + period - 1) / period))
  fi
  ((bytes / 1500000000 < jobs)) && jobs=$((bytes / 1500000000))
  echo "${CMAKE_BUILD_PARALLEL_LEVEL:-$((jobs > 0 ? jobs : 1))}"
}

# Holds a lock until the calling subshell ends, so that two scripts in a pipe do not build at once.
take_turn() {
  exec 9<"$root/scripts"
  flock 9 || true # some network file systems have no such locks
}

# cached FOLDER NAME: the value of a CMake variable in that build folder.
cached() { sed -n "s/^$2:[A-Z]*=//p" "$root/$1/CMakeCache.txt" 2>/dev/null || true; }

# The library that the CUDA runtime opens. WSL has it too, without the kernel's module.
has_nvidia_driver() { [[ $(PATH=$PATH:/sbin ldconfig -p 2>/dev/null) == *libcuda.so.1* ]]; }

# configure PRESET FOLDER. $PUNA_CUDA (ON, OFF or AUTO) sets the CMake option of that name. With
# $quick_start set, a new folder on a machine without a driver defers CUDA to a later build.
configure() (
  local preset=$1 folder=$2 cuda_before cuda
  cd "$root" || exit
  # CMake refuses a folder that was configured elsewhere, or for another generator.
  if [[ $(cached "$folder" CMAKE_GENERATOR) != Ninja ||
    ! $(cached "$folder" CMAKE_HOME_DIRECTORY) -ef $root ]]; then
    rm -rf "$folder"/{CMakeCache.txt,CMakeFiles,build.ninja}
  fi
  cuda_before=$(cached "$folder" PUNA_CUDA)
  cuda=${PUNA_CUDA:-${cuda_before:-DEFERRED}}
  if [[ $cuda == DEFERRED ]] && { [[ -z ${quick_start:-} ]] || has_nvidia_driver; }; then
    cuda=AUTO
  fi
  if [[ $preset != release || $cuda != "$cuda_before" || ! -f $folder/build.ninja ]]; then
    cmake --preset "$preset" -DPUNA_CUDA="$cuda" --log-level=WARNING >/dev/null
  fi
)

# build PRESET FOLDER [CMAKE-BUILD-OPTION...]
build() (
  configure "$1" "$2"
  cd "$root" || exit
  cmake --build --preset "$1" -j "$(job_count)" "${@:3}" |
    sed --unbuffered '/Re-checking globbed directories/d; /^ninja: no work to do/d'
)

# install_python_packages FILE: brings .venv up to a requirements file in the project's root.
install_python_packages() {
  local venv=$root/.venv
  if ! "$venv/bin/python" -c 'import pip' 2>/dev/null; then
    python3 -m venv --clear "$venv"
  fi
  if ! cmp --silent "$root/$1" "$venv/$1"; then
    echo "Installing $1 into .venv"
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check -r "$root/$1"
    cp "$root/$1" "$venv/$1"
  fi
}

# set_up_program TARGET... and set_up_tests leave stdin unread and stdout empty.
set_up_program() (
  take_turn
  install_packages "${build_needs[@]}"
  build release build --target "$@"
) </dev/null >&2

set_up_tests() (
  take_turn
  install_packages "${build_needs[@]}" "${test_needs[@]}"
  install_python_packages requirements-test.txt
  build test build
) </dev/null >&2
