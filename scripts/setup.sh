#!/usr/bin/env bash
# Installs what is missing for one purpose: Debian or Ubuntu packages, and Python packages in $VENV.
#
#   scripts/setup.sh system|build|demo|test|bench|wheel|lint|fuzz|windows|arm|cards|cross-check
#
# "system" is the compiler and C++ libraries alone, "fuzz" adds Clang, and "cross-check" two cross compilers.
# The others are dependency groups of pyproject.toml.
set -euo pipefail
cd "$(dirname "$0")/.."

readonly purpose=${1:?expected system, build, demo, test, bench, wheel, lint, fuzz, windows, arm, cards or cross-check}
readonly venv=${VENV:-build/venv}

install_system_packages() {
  if [[ ${TENON_APT:-1} == 0 ]] || ! command -v apt-get >/dev/null; then
    echo "Not using apt. The build needs your system's equivalents of: $*"
    return
  fi
  local package missing=()
  for package; do
    [[ $(dpkg-query -W -f '${Status}\n' "$package" 2>/dev/null) == *"ok installed"* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0

  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -q)
  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
      echo "Packages are missing, and there is no sudo. As root, run: apt-get install ${missing[*]}" >&2
      return 1
    fi
    apt=(sudo "${apt[@]}")
  fi
  echo "Installing ${missing[*]}"
  # One broken source, perhaps of another vendor, fails the update but need not stop the installation.
  "${apt[@]}" update || true
  "${apt[@]}" install -y --no-install-recommends "${missing[@]}"
}

# The newest major version of CUDA that the driver runs. Empty without a GPU.
driver_cuda() {
  nvidia-smi 2>/dev/null | sed -nE 's/.*CUDA (UMD )?Version: *([0-9]+).*/\2/p' || true
}

dependency_groups() {
  echo "$purpose"
  case $purpose in
    build) [[ -e /usr/local/cuda/lib64/libnvrtc.so.$cuda ]] || printf '%s\n' cuda-headers "nvrtc-cu$cuda" ;;
    test) [[ -z $driver ]] || echo "test-cu$cuda" ;;
    bench)
      [[ -n $driver ]] || { echo "The benchmark needs an NVIDIA GPU, and nvidia-smi finds none." >&2; exit 3; }
      echo "bench-cu$cuda"
      ;;
  esac
}

install_python_packages() {
  local stamp=$venv/.tenon-$purpose wanted
  wanted=$(echo "$@"; cksum <pyproject.toml)
  [[ -e $stamp && $(<"$stamp") == "$wanted" ]] && return
  [[ -x $venv/bin/pip ]] || "${PYTHON:-/usr/bin/python3}" -m venv "$venv"
  echo "Installing the Python packages for: $*"
  "$venv/bin/pip" install --quiet 'pip>=25.1' # The first that reads dependency groups.
  "$venv/bin/pip" install --quiet "${@/#/--group=}"
  echo "$wanted" >"$stamp"
}

# Tenon looks for NVIDIA's wheels in the folders above its library. It must see only the one that suits the driver.
expose_nvrtc() {
  local wheel=cu13 site
  [[ $cuda == 12 ]] && wheel=cuda_nvrtc
  site=$("$venv/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
  rm -rf build/nvidia
  mkdir -p build/nvidia
  ln -s "$site/nvidia/$wheel" build/nvidia/
}

packages=(ca-certificates ccache cmake g++ ninja-build python3-dev python3-venv
  flatbuffers-compiler protobuf-compiler
  libcli11-dev libflatbuffers-dev libfmt-dev libgmock-dev libhwy-dev libprotobuf-dev libxxhash-dev
  nlohmann-json3-dev libexif-dev libjpeg-dev libpng-dev)
# Versions format differently, and both Debian 12 and Ubuntu 24.04 have this one.
[[ $purpose == lint ]] && packages+=(clang-format-14 clang-tidy shellcheck)
[[ $purpose == fuzz ]] && packages+=(clang-14 libclang-rt-14-dev llvm-14)
[[ $purpose == test ]] && packages+=(pkg-config iproute2)
[[ $purpose == windows || $purpose == cross-check ]] && packages+=(g++-mingw-w64-x86-64-posix)
[[ $purpose == arm || $purpose == cross-check ]] && packages+=(g++-aarch64-linux-gnu)
[[ $purpose == windows ]] && packages+=(dpkg-dev lld wine wine64)
[[ $purpose == arm ]] && packages+=(dpkg-dev qemu-user)
# Ubuntu has Chromium only as a snap. Without it, the tests of the page are skipped.
[[ $purpose == test ]] && grep -qsx ID=debian /etc/os-release && packages+=(chromium chromium-driver)
install_system_packages "${packages[@]}"

if [[ $purpose != system && $purpose != fuzz && $purpose != cross-check ]]; then
  driver=$(driver_cuda)
  cuda=$((driver == 12 ? 12 : 13))
  groups=$(dependency_groups)
  mapfile -t groups <<<"$groups"
  install_python_packages "${groups[@]}"
  expose_nvrtc
  [[ $purpose != build ]] || "$venv/bin/python" scripts/fetch_ort_headers.py build/onnxruntime
  [[ $purpose != windows ]] || "$venv/bin/python" scripts/fetch_windows_python.py build/windows-python
fi
