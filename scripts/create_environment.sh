#!/bin/sh
# Creates the environment in the given folder: with R if there is a conda tool, and without it otherwise.
set -eu
prefix="$PWD/$1"
version=$(cat .python-version)
is_recent="import sys; sys.exit(sys.version_info < tuple(map(int, '$version'.split('.'))))"

if [ -f "$prefix/pyvenv.cfg" ]; then
    if "$prefix/bin/python" -c "$is_recent"; then
        echo "Using the venv in $1. Remove it to have one made with R."
        exit
    fi
    echo "The venv in $1 has a Python older than $version. Remove it, and run this again." >&2
    exit 1
fi

export CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true
action=create
[ ! -d "$prefix/conda-meta" ] || action=update
for tool in micromamba mamba conda; do
    if command -v "$tool" > /dev/null; then
        echo "Installing Python $version and R from conda-forge with $tool."
        mkdir -p build
        { cat environment.yml; echo "  - python=$version"; } > build/environment.yml
        exec "$tool" env "$action" --quiet --prefix "$prefix" --file build/environment.yml
    fi
done

# Within the clone, pyenv runs nothing but the Python of .python-version, so a later one is tried from outside it.
for folder in . /; do
    for python in "python$version" python3 python python3.15; do
        if (cd "$folder" && "$python" -c "$is_recent") 2> /dev/null; then
            cd "$folder"
            echo "No micromamba, mamba or conda: using a venv of $("$python" --version), without R."
            exec "$python" -m venv "$prefix"
        fi
    done
done
echo "pymethis needs Python $version or later. Install that, or micromamba, and run this again." >&2
exit 1
