# shellcheck shell=bash
# Functions that make sure of a tool, for .ci/run and .ci/slow. Source this from
# the repository's root. Each uses what is on the PATH, else installs the tool
# where it can, else says what is missing and fails.

tools_dir=${XDG_CACHE_HOME:-$HOME/.cache}/callgate-ci

have() { command -v "$1" >/dev/null; }

missing() {
	echo "missing: $*" >&2
	return 1
}

# from_apt PACKAGE... installs Debian packages, if that needs no password.
from_apt() {
	local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
	have apt-get || return 1
	if [[ $EUID != 0 ]]; then
		have sudo && sudo -n true 2>/dev/null || return 1
		apt=(sudo -n "${apt[@]}")
	fi
	"${apt[@]}" update && "${apt[@]}" install -y --no-install-recommends "$@" >/dev/null
}

# from_conda PROGRAM PACKAGE puts a conda-forge package first on the PATH.
from_conda() {
	local dir=$tools_dir/${2/=/-}
	if [[ ! -x $dir/bin/$1 ]]; then
		have micromamba && micromamba create -q -y -p "$dir" --override-channels -c conda-forge "$2" >/dev/null || return 1
	fi
	PATH=$dir/bin:$PATH
}

# need PROGRAM [DEBIAN_PACKAGE]
need() {
	have "$1" || from_apt "${2:-$1}" || missing "$1; install it and put it on the PATH"
}

need_redis() {
	have redis-server || from_apt redis-server || from_conda redis-server redis-server ||
		missing "redis-server; install Redis 7 or later and put it on the PATH"
}

# need_node OLDEST_MAJOR_VERSION
need_node() {
	if have node && have npm && (($(node -p 'parseInt(process.versions.node)') >= $1)); then
		return
	fi
	from_conda node nodejs=22 || missing "Node.js $1 or later, with npm; put it first on the PATH, or install micromamba"
}

# need_npm_packages installs interop's packages, unless they are there as the lock file has them.
need_npm_packages() {
	need_node 20 || return
	if [[ ! test/interop/node_modules/.package-lock.json -nt test/interop/package-lock.json ]]; then
		npm ci --prefix test/interop --ignore-scripts --no-audit --no-fund --loglevel error
	fi
}

need_python() {
	need python3 || return
	python3 -c 'import ensurepip' 2>/dev/null || from_apt python3-venv || missing "Python's venv module"
}

# python_environment PACKAGE VERSION prints the bin directory of an environment that has the package.
# That stays off the PATH, where its Python would hide the machine's own.
python_environment() {
	local conda=$tools_dir/$1-$2 venv=$tools_dir/venv-$1-$2
	if (from_conda "$1" "$1=$2") >&2; then
		echo "$conda/bin"
	elif need_python >&2 && python3 -m venv "$venv" && "$venv/bin/pip" install -q "$1==$2" >&2; then
		echo "$venv/bin"
	else
		missing "the Python package $1 $2"
	fi
}

# need_python_mcp sets MCP_PYTHON to a Python that has the MCP SDK.
need_python_mcp() {
	if [[ -z ${MCP_PYTHON:-} ]]; then
		MCP_PYTHON=$(python_environment mcp 1.28.1)/python || return
	fi
	export MCP_PYTHON
}

# need_test_programs makes sure of everything that a test would skip without.
need_test_programs() {
	need curl && need_redis && need_python && need_npm_packages && need_python_mcp
}
