# What the scripts share. Sourcing it sets $root and leaves the working folder alone.
set -euo pipefail

root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
# The tests and benchmarks run ONNX Runtime, which would report their use over the network.
export ORT_DISABLE_TELEMETRY=1

# install_packages NAME...: installs those of the Debian packages that are missing.
# Elsewhere it does nothing, and CMake names what it cannot find.
install_packages() {
  command -v apt-get >/dev/null || return 0
  local installed missing=() sudo=() package
  installed=$(dpkg-query --show --showformat='${db:Status-Status}:${Package}\n' "$@" 2>/dev/null || true)
  for package; do
    [[ $'\n'$installed$'\n' == *$'\n'"installed:$package"$'\n'* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0

  if ((EUID != 0)); then
    command -v sudo >/dev/null || { echo "As root, run: apt-get install ${missing[*]}" && return 1; }
    sudo=(sudo)
  fi
  echo "Installing ${missing[*]}"
  # One unreachable repository need not matter; if it does, the installation says so.
  "${sudo[@]}" apt-get update -qq || true
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}"
} >&2 </dev/null

# install_requirements VENV NAME: brings the virtual environment $root/VENV up to date with requirements/NAME.txt.
install_requirements() {
  local venv=$root/$1 stamp=$root/$1/.installed-$2 wanted
  wanted=$(cat "$root"/requirements/*.txt | cksum)
  [[ -x $venv/bin/python && -f $stamp && $(<"$stamp") == "$wanted" ]] && return 0

  echo "Installing requirements/$2.txt into $1"
  [[ -x $venv/bin/python && -e $venv/bin/pip ]] || python3 -m venv --clear "$venv"
  "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --requirement "$root/requirements/$2.txt"
  echo "$wanted" >"$stamp"
} >&2 </dev/null

install_build_dependencies() {
  install_packages g++ cmake ninja-build pkg-config python3-venv protobuf-compiler libprotobuf-dev libhwy-dev \
    python3-dev libfmt-dev libminizip-dev zlib1g-dev libre2-dev libunistring-dev libleptonica-dev libcli11-dev \
    libspdlog-dev nlohmann-json3-dev doctest-dev libxtensor-dev libblas-dev flatbuffers-compiler libflatbuffers-dev \
    libpng-dev libjpeg-dev libexif-dev
  install_requirements .venv build
}

# configure PRESET [OPTION...]
configure() {
  cmake -S "$root" --preset "$@" --log-level=WARNING -DPython3_EXECUTABLE="$root/.venv/bin/python"
} >&2 </dev/null

# build TARGET...: installs, configures and compiles whatever is missing, and is silent if nothing is.
build() {
  flock 9 # Two scripts started at once would build over each other.
  install_build_dependencies
  # A build folder that was moved or copied here, or configured by hand for another generator, starts afresh.
  if [[ ! -f $root/build/build.ninja ]] ||
    ! grep -qxF "CMAKE_HOME_DIRECTORY:INTERNAL=$root" "$root/build/CMakeCache.txt"; then
    configure release --fresh
  fi
  cmake --build "$root/build" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "$@" 9<&- |
    sed -u '/Re-checking globbed directories/d; /^ninja: no work to do/d'
} >&2 </dev/null 9<"$root/scripts/common.sh"

# build_sanitized TARGET...: builds with the sanitize preset, in build-sanitize/.
build_sanitized() {
  install_build_dependencies
  install_packages clang-22 libclang-rt-22-dev llvm-22 # The last one names the functions in a report.
  install_requirements .venv test
  [[ -f $root/build-sanitize/build.ninja ]] || configure sanitize
  cmake --build "$root/build-sanitize" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "$@"
}
